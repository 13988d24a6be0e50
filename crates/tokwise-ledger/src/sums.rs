//! What a database adds up for one row of a report.

use std::convert::Infallible;
use std::ops::AddAssign;

/// The sum of a figure that some requests may not state.
#[derive(Clone, Copy, Default)]
pub(crate) struct Sum {
    pub total: i128,
    /// How many requests state the figure.
    pub count: i128,
}

impl Sum {
    /// The sum over one request.
    pub fn of(figure: Option<i64>) -> Self {
        figure.map_or(Self::default(), |figure| Self { total: figure.into(), count: 1 })
    }
}

impl AddAssign for Sum {
    fn add_assign(&mut self, other: Self) {
        self.total += other.total;
        self.count += other.count;
    }
}

/// One `T` for each figure of a request that is summed: its SQL, its place in a result, or its [`Sum`].
#[derive(Clone, Copy, Default)]
pub(crate) struct Figures<T> {
    pub input_tokens: T,
    pub cache_read_tokens: T,
    pub cache_write_tokens: T,
    pub output_tokens: T,
    pub cost: T,
    pub saved_tokens: T,
    pub saved: T,
    pub miss_tokens: T,
    pub miss_cost: T,
    /// This is 1 for a request that we changed and that reported no usage.
    pub worst_case: T,
    /// The cost of a request whose host stated it.
    pub billed: T,
}

/// The SQL for each figure, which is the same in both databases. An older ledger lacks some columns.
pub(crate) fn figures(stored: &[String]) -> Figures<&'static str> {
    let tells_billed = stored.iter().any(|column| column == "is_billed");
    Figures {
        input_tokens: "input_tokens",
        cache_read_tokens: "cache_read_tokens",
        cache_write_tokens: "cache_write_tokens",
        output_tokens: "output_tokens",
        cost: "cost",
        saved_tokens: "saved_tokens",
        saved: "saved",
        miss_tokens: "miss_tokens",
        miss_cost: "miss_cost",
        worst_case: "CASE WHEN input_tokens IS NULL AND (cleared_results > 0 OR saved IS NOT NULL) THEN 1 END",
        billed: if tells_billed { "cost * is_billed" } else { "CAST(NULL AS INTEGER)" },
    }
}

impl<T> Figures<T> {
    pub fn map<U>(self, mut convert: impl FnMut(T) -> U) -> Figures<U> {
        let Ok(converted) = self.try_map(|figure| Ok::<U, Infallible>(convert(figure)));
        converted
    }

    pub fn try_map<U, E>(self, mut convert: impl FnMut(T) -> Result<U, E>) -> Result<Figures<U>, E> {
        Ok(Figures {
            input_tokens: convert(self.input_tokens)?,
            cache_read_tokens: convert(self.cache_read_tokens)?,
            cache_write_tokens: convert(self.cache_write_tokens)?,
            output_tokens: convert(self.output_tokens)?,
            cost: convert(self.cost)?,
            saved_tokens: convert(self.saved_tokens)?,
            saved: convert(self.saved)?,
            miss_tokens: convert(self.miss_tokens)?,
            miss_cost: convert(self.miss_cost)?,
            worst_case: convert(self.worst_case)?,
            billed: convert(self.billed)?,
        })
    }
}

/// Requests, summed. Money is in billionths of a dollar.
#[derive(Clone, Copy, Default)]
pub(crate) struct RequestSums {
    pub requests: i128,
    pub figures: Figures<Sum>,
}

impl AddAssign for RequestSums {
    fn add_assign(&mut self, other: Self) {
        self.requests += other.requests;
        self.figures.input_tokens += other.figures.input_tokens;
        self.figures.cache_read_tokens += other.figures.cache_read_tokens;
        self.figures.cache_write_tokens += other.figures.cache_write_tokens;
        self.figures.output_tokens += other.figures.output_tokens;
        self.figures.cost += other.figures.cost;
        self.figures.saved_tokens += other.figures.saved_tokens;
        self.figures.saved += other.figures.saved;
        self.figures.miss_tokens += other.figures.miss_tokens;
        self.figures.miss_cost += other.figures.miss_cost;
        self.figures.worst_case += other.figures.worst_case;
        self.figures.billed += other.figures.billed;
    }
}

/// Tool calls, summed.
#[derive(Clone, Copy, Default)]
pub(crate) struct CallSums {
    pub calls: i128,
    pub full_file_calls: i128,
    pub before_tokens: i128,
    pub after_tokens: i128,
    pub credited_tokens: i128,
}

impl AddAssign for CallSums {
    fn add_assign(&mut self, other: Self) {
        self.calls += other.calls;
        self.full_file_calls += other.full_file_calls;
        self.before_tokens += other.before_tokens;
        self.after_tokens += other.after_tokens;
        self.credited_tokens += other.credited_tokens;
    }
}

/// The columns of a `SELECT`. Each is read by the place that it was given here, since looking up a name in each of
/// a million rows is slow.
#[derive(Default)]
pub(crate) struct Selection(Vec<String>);

impl Selection {
    /// Returns the column's place in a row of the result.
    pub fn add(&mut self, sql: impl Into<String>) -> usize {
        self.0.push(sql.into());
        self.0.len() - 1
    }

    pub fn sql(&self) -> String {
        self.0.join(", ")
    }
}
