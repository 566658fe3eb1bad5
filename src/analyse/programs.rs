//! The distinct programs of a run, with their code and each distinct build.

use std::rc::Rc;

use anyhow::Result;
use cltrace_schema::settings::steering::file_key;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::model::program::{Build, Program};
use crate::model::role::{Note, Role};
use crate::walk::{Analysis, Step};

#[derive(Default)]
pub struct Programs {
    /// Each is a program as it was after one of its builds, or as it was made if it had none.
    pub all: Vec<Rc<Program>>,
    /// Later builds of the same code with the same options, where an included file or the outcome was another.
    pub rebuilds: Vec<Rc<Program>>,
    /// The index in `all`, by the hash of the code and the options.
    indices: FxHashMap<(u64, Option<Vec<u8>>), usize>,
    /// For each finished build, its index in `all`, whether it failed, and the hashes of its files.
    outcomes: FxHashSet<(usize, bool, Vec<u64>)>,
}

impl Analysis for Programs {
    fn call(&mut self, step: &Step) -> Result<()> {
        match step.role {
            Role::Makes if step.outcome().result != 0 => self.add(step, step.outcome().result),
            Role::Builds => self.add(step, step.program()),
            _ => {}
        }
        Ok(())
    }

    fn note(&mut self, step: &Step) -> Result<()> {
        if step.role == Role::Note(Note::BuildEnded) {
            self.add(step, step.at(0));
        }
        Ok(())
    }
}

impl Programs {
    fn add(&mut self, step: &Step, address: u64) {
        let Some(program) = step.model.objects.created(address).and_then(|object| object.program()) else { return };
        let (code, options) = (identity(program), program.build.as_ref().map(|build| build.own_options.clone()));
        let first = *self.indices.entry((code, None)).or_insert(self.all.len());
        // The first build takes over the entry of the unbuilt program.
        let takes_first = self.all.get(first).is_none_or(|known| known.build.is_none());
        let index = *self.indices.entry((code, options)).or_insert(if takes_first { first } else { self.all.len() });
        let is_new_outcome = program.build.as_ref().filter(|build| !build.logs.is_empty()).is_some_and(|build| {
            let files = program.files().iter().map(|file| file.hash).collect();
            self.outcomes.insert((index, build.has_failed(), files))
        });
        match self.all.get_mut(index) {
            None => self.all.push(program.clone()),
            Some(known)
                if known.build.as_ref().is_none_or(|build| build.logs.is_empty() && known.made == program.made) =>
            {
                *known = program.clone()
            }
            Some(_) if is_new_outcome => self.rebuilds.push(program.clone()),
            Some(_) => {}
        }
    }
}

/// The hash of the program's own code or, where the trace lacks that, a number that nothing else has.
fn identity(program: &Program) -> u64 {
    let own = program.overridden.as_ref().map(|source| source.hash);
    own.or(program.fingerprint()).unwrap_or_else(|| xxhash_rust::xxh3::xxh3_64(&program.made.time.0.to_le_bytes()))
}

/// The end of the names of a program's files, or of those of one of its builds.
pub fn key(program: &Program, build: Option<&Build>) -> String {
    file_key(identity(program), build.map(|build| &build.own_options[..]))
}
