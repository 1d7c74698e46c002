//! Questions to the person at the terminal.

use std::io::{self, IsTerminal, Write};

use anyhow::{Result, ensure};

use super::output;

// A doc comment here would become the help's text.
#[derive(clap::Args)]
pub struct Consent {
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
    /// Only show and check what would be done
    #[arg(long)]
    pub dry_run: bool,
}

impl Consent {
    /// Whether the user is to be asked. Ends the process if so and nobody could answer.
    pub fn asks(&self) -> bool {
        let asks = !self.yes && !self.dry_run;
        if asks {
            require_terminal("--yes");
        }
        asks
    }

    /// Makes `change` once the user agrees. It is first tried as a dry run, since nobody should be
    /// asked only to be refused.
    pub async fn make<T>(
        &self,
        question: &str,
        change: impl AsyncFn(bool) -> crate::api::Result<T>,
    ) -> Result<T> {
        if self.asks() {
            change(true).await?;
            confirm(question)?;
        }
        Ok(change(self.dry_run).await?)
    }
}

/// Ends the process if nobody could answer. `flag` is what stands for the answer.
pub fn require_terminal(flag: &str) {
    if !io::stdin().is_terminal() {
        output::wrong_usage(&format!("there is no terminal to ask on; give {flag} to go ahead"));
    }
}

pub fn ask(question: &str) -> Result<String> {
    write!(io::stderr(), "\n{} ", output::harmless(question))?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(answer.trim().into())
}

/// Fails unless the answer is yes.
pub fn confirm(question: &str) -> Result<()> {
    let answer = ask(&format!("{question} [y/N]"))?.to_lowercase();
    ensure!(answer == "y" || answer == "yes", "nothing was changed");
    Ok(())
}
