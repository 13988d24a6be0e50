//! A titled table whose words are settled, so that the terminal and the page show the same.

use serde::Serialize;

use crate::output::{self, BOLD, DIM, plain, styled};

/// A longer cell loses its middle in the terminal.
const WIDEST_CELL: usize = 72;

#[derive(Default, Serialize)]
pub struct Section {
    pub title: String,
    /// One that starts with `>` heads a column of figures.
    pub headings: Vec<&'static str>,
    pub rows: Vec<Line>,
    /// It stands for the rows beyond the first few, until the reader asks for them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rest: Option<Rest>,
    pub notes: Vec<String>,
}

#[derive(Serialize)]
pub struct Rest {
    /// How many rows come before it.
    pub after: usize,
    pub line: Line,
}

#[derive(Default, Serialize)]
pub struct Line {
    pub cells: Vec<String>,
    /// Its size beside the largest row's, from 0 to 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bar: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub link: Option<Link>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tone: Option<Tone>,
}

/// Where a row leads on the page.
#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Link {
    /// By its id.
    Conversation(String),
    /// The conversations of a day, a model or the like, by the group's place among all.
    Group(usize),
}

/// What the last cell of a row is.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Tone {
    MeasuredSaving,
    Loss,
}

impl Line {
    pub fn new(cells: impl IntoIterator<Item = String>) -> Self {
        Self { cells: cells.into_iter().map(plain).collect(), ..Self::default() }
    }

    pub fn with_bar(self, size: f64, largest: f64) -> Self {
        Self { bar: (largest > 0.0).then(|| (1e3 * size / largest).round() / 1e3), ..self }
    }

    pub fn leading_to(self, link: Link) -> Self {
        Self { link: Some(link), ..self }
    }
}

impl Section {
    /// `None` without rows.
    pub fn new(title: &str, headings: &[&'static str], rows: impl IntoIterator<Item = Line>) -> Option<Self> {
        let rows: Vec<Line> = rows.into_iter().collect();
        (!rows.is_empty()).then(|| Self { title: title.into(), headings: headings.into(), rows, ..Self::default() })
    }

    pub fn with_note(mut self, note: impl Into<String>) -> Self {
        self.notes.push(plain(note.into()));
        self
    }

    /// `items` are what the rows were made of, and `sum_up` makes the row for those beyond the first `after`.
    pub fn folded<T>(self, after: usize, items: &[T], sum_up: impl FnOnce(&[T]) -> Line) -> Self {
        // One row is as short as a row for the rest.
        let rest = items.get(after..).filter(|rest| rest.len() > 1);
        Self { rest: rest.map(|rest| Rest { after, line: sum_up(rest) }), ..self }
    }

    pub fn unfolded(self) -> Self {
        Self { rest: None, ..self }
    }

    pub fn for_terminal(&self) -> String {
        let shown = self.rest.as_ref().map_or(self.rows.len(), |rest| rest.after);
        let lines = self.rows[..shown].iter().chain(self.rest.iter().map(|rest| &rest.line));
        let table =
            output::table(&self.headings, lines.map(|line| line.cells.iter().map(|cell| narrowed(cell)).collect()));
        let title = (!self.title.is_empty()).then(|| styled(BOLD, &self.title));
        let notes = self.notes.iter().map(|note| styled(DIM, note));
        title.into_iter().chain([table]).chain(notes).collect::<Vec<_>>().join("\n")
    }
}

fn narrowed(cell: &str) -> String {
    let characters: Vec<char> = cell.chars().collect();
    if characters.len() <= WIDEST_CELL {
        return cell.into();
    }
    let half = WIDEST_CELL / 2;
    characters[..half - 1].iter().chain(&['…']).chain(&characters[characters.len() - half..]).collect()
}
