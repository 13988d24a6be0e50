//! Gives files and projects the names under which they are shown.

use rustc_hash::FxHashMap;

use crate::errands::Subject;
use crate::thread::Thread;

/// A file in the project is named from there, so that it is one file however a call spelled it.
pub(crate) fn shorten_paths(thread: &mut Thread) {
    let project = thread.project.trim_end_matches(['/', '\\']);
    for subject in &mut thread.subjects {
        let Subject::File(path) = subject else { continue };
        let inside = path.strip_prefix(project).filter(|_| !project.is_empty()).or(path.strip_prefix('.'));
        match inside.map(|rest| rest.strip_prefix(['/', '\\']).ok_or(rest)) {
            Some(Ok("") | Err("")) => *path = ".".into(),
            Some(Ok(rest)) => *path = rest.into(),
            Some(Err(_)) | None => {}
        }
    }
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
        for subject in &mut thread.subjects {
            match subject {
                Subject::File(path) => *path = files.name("file", &format!("{}/{path}", thread.project)),
                Subject::Script(name) | Subject::Command(name) => *name = scripts.name("script", name),
                Subject::Program(_) | Subject::Unknown => {}
            }
        }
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
