//! Findings, printed as they come.

use std::fmt::Display;

use super::terminal::{print, printable};

#[derive(Default)]
pub struct Report {
    pub problems: usize,
}

impl Report {
    pub fn ok(&self, text: impl Display) {
        say("ok", text);
    }

    pub fn note(&self, text: impl Display) {
        say("note", text);
    }

    /// More about the last finding.
    pub fn detail(&self, text: impl Display) {
        say("", text);
    }

    /// Each line is one.
    pub fn problem(&mut self, text: impl Display) {
        self.problems += text.to_string().lines().count();
        say("PROBLEM", text);
    }

    pub fn tried<T>(&mut self, outcome: Result<T, impl Display>) -> Option<T> {
        outcome.map_err(|error| self.problem(format!("{error:#}"))).ok()
    }
}

fn say(mark: &str, text: impl Display) {
    for line in text.to_string().lines() {
        let _ = print(format!("{mark:9}{}\n", printable(line)));
    }
}
