//! The bar that long work shows on a terminal.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::walk::state::WalkStatus;

/// Work that ends sooner than this shows no bar.
const DELAY: Duration = Duration::from_millis(500);
const STEPS: f64 = 1000.0;

pub struct Progress {
    /// `None` on any thread but the main one, so that parallel work shows only one bar.
    began: Option<Instant>,
    label: &'static str,
    bar: OnceLock<ProgressBar>,
}

impl Progress {
    pub fn new(label: &'static str) -> Progress {
        Progress {
            label,
            began: (std::thread::current().name() == Some("main")).then(Instant::now),
            bar: OnceLock::new(),
        }
    }

    /// Takes the share that is done.
    pub fn show(&self, share: f64) {
        if self.began.is_some_and(|began| began.elapsed() > DELAY) {
            self.bar.get_or_init(|| new_bar().with_prefix(self.label)).set_position((share * STEPS) as u64);
        }
    }
}

fn new_bar() -> ProgressBar {
    let style = ProgressStyle::with_template("{prefix} {wide_bar} {percent:>3}%, {eta} left").expect("it is valid");
    ProgressBar::new(STEPS as u64).with_style(style).with_finish(ProgressFinish::AndClear)
}

/// For work that is one walk.
pub fn progress_bar() -> impl FnMut(&WalkStatus) -> Result<()> {
    let progress = Progress::new("reading");
    move |status| {
        progress.show(status.progress);
        Ok(())
    }
}
