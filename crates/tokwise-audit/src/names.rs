//! Gives files and projects the names under which they are shown.

use rustc_hash::FxHashMap;

use crate::errands::Subject;
use crate::thread::Thread;

const SEPARATORS: [char; 2] = ['/', '\\'];

/// A file in the project is named from there, so that it is one file however a call spelled it.
pub(crate) fn shorten_paths(thread: &mut Thread) {
    let project = thread.project.trim_end_matches(SEPARATORS);
    for subject in &mut thread.subjects {
        if let Subject::File(path) = subject
            && let Some(short) = within(project, path).or(within(".", path))
        {
            *path = short.into();
        }
    }
}

/// The path as it is named from the folder. `None` for one that lies elsewhere.
fn within<'p>(folder: &str, path: &'p str) -> Option<&'p str> {
    let rest = path.strip_prefix(folder).filter(|_| !folder.is_empty())?;
    let is_the_folder_itself = rest.trim_matches(SEPARATORS).is_empty();
    if is_the_folder_itself { Some(".") } else { rest.strip_prefix(SEPARATORS) }
}

/// Numbers take the place of projects, files and scripts. Equal ones keep one number, so the sums still hold.
pub(crate) fn hide<'t>(threads: impl Iterator<Item = &'t mut Thread>) {
    let mut projects = Numbers::default();
    let mut files = Numbers::default();
    let mut scripts = Numbers::default();
    for thread in threads {
        if !thread.project.is_empty() {
            thread.project = projects.name("project", &thread.project);
        }
        thread.models.iter_mut().for_each(|model| drop_folders(&mut model.name));
        for subject in &mut thread.subjects {
            match subject {
                Subject::File(path) => *path = files.name("file", &format!("{}/{path}", thread.project)),
                Subject::Script(name) | Subject::Command(name) => *name = scripts.name("script", name),
                Subject::Program(_) | Subject::Unknown => {}
            }
        }
    }
}

/// A model that runs on the user's own machine may go by the path of its file.
fn drop_folders(model: &mut String) {
    let is_path = model.starts_with(['/', '~', '.']) || model.contains('\\');
    if let Some(last_separator) = model.rfind(SEPARATORS).filter(|_| is_path) {
        model.replace_range(..last_separator, "…");
    }
}

#[derive(Default)]
struct Numbers(FxHashMap<String, usize>);

impl Numbers {
    fn name(&mut self, noun: &str, real_name: &str) -> String {
        let Self(numbers) = self;
        let next = numbers.len() + 1;
        format!("{noun} {}", numbers.entry(real_name.into()).or_insert(next))
    }
}
