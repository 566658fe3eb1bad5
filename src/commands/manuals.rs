//! `cltrace manuals`, which `scripts/package` runs.

use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::CommandFactory;
use clap_complete::Shell;

use crate::output::{Destination, FileAccess};

/// Write the man pages and shell completions
#[derive(clap::Args)]
pub struct ManualsArgs {
    /// A `share` folder, such as ~/.local/share
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
}

impl ManualsArgs {
    pub fn run(self) -> Result<ExitCode> {
        let folder = |name| fs::create_dir_all(self.output.join(name)).map(|()| self.output.join(name));
        let write = || {
            clap_mangen::generate_to(super::Cli::command(), folder("man/man1")?)?;
            for (shell, subfolder, name) in [
                (Shell::Bash, "bash-completion/completions", "cltrace"),
                (Shell::Zsh, "zsh/vendor-completions", "_cltrace"),
                (Shell::Fish, "fish/vendor_completions.d", "cltrace.fish"),
            ] {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut super::Cli::command(), "cltrace", &mut script);
                Destination::new(&folder(subfolder)?.join(name), &[])?
                    .write(FileAccess::Shared, |mut file| Ok(file.write_all(&script)?))?;
            }
            anyhow::Ok(ExitCode::SUCCESS)
        };
        write().with_context(|| format!("cannot write into {}", self.output.display()))
    }
}
