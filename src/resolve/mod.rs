//! Chooses bundles, and explains why when there is no choice.
//!
//! [`terms`] says which bundles a Subscription allows. [`model`] gathers those, all that they
//! require and the installed operators that they touch. [`solver`] takes the most preferred bundle
//! for each choice that still leaves a solution, so the answer is complete and always the same.
//! [`steps`] orders it; [`explain`] words the smallest set of rules that leaves none.

mod budget;
mod explain;
mod model;
mod outlook;
pub mod ownership;
mod problem;
mod providers;
mod refusal;
mod requirement;
pub mod selection;
mod solver;
mod steps;
mod terms;
#[cfg(test)]
mod tests;
pub mod upgrades;

pub use budget::Budget;
use model::{Breadth, Model};
pub use problem::*;
pub use refusal::{Fact, Refusal, RefusalKind, nearest};
pub use requirement::Test;
use solver::Solver;

/// What the next plan would add.
///
/// An installed operator that cannot be upgraded stays, and its [`Outlook`] says why. It is refused
/// only if the catalog lacks its package or channel, or its own requirements cannot be met.
pub fn resolve<'a>(problem: &Problem<'a>) -> Result<Resolution<'a>, Refusal> {
    resolve_within(problem, &Budget::default())
}

pub fn resolve_within<'a>(
    problem: &Problem<'a>,
    budget: &Budget,
) -> Result<Resolution<'a>, Refusal> {
    let outcome = search(problem, budget);
    // Work that was cut short may have missed candidates, so neither outcome can be trusted.
    if budget.is_spent() {
        return Err(Refusal::too_complex(refusal::asked(&problem.requests)));
    }
    outcome
}

/// Nearly always the best candidates work as they are. Trying those alone first spares a search of
/// the catalogs for all that older versions require.
fn search<'a>(problem: &Problem<'a>, budget: &Budget) -> Result<Resolution<'a>, Refusal> {
    let mut breadth = Breadth::BestOnly;
    loop {
        let model = Model::build(problem, breadth, budget)?;
        let mut solver = Solver::new(&model, budget);
        match solver.select() {
            Some(selection) if model.is_complete || selection.is_first_choice(&model) => {
                let outlooks = outlook::of_requests(&model, &mut solver, &selection);
                return Ok(steps::resolution(&model, &selection, outlooks));
            }
            None if model.is_complete => {
                return Err(explain::refusal(&model, &solver.core(&[]), &[]));
            }
            _ => breadth = Breadth::All,
        }
    }
}
