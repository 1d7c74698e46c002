//! `keelson ui`. The tests in `browser` need `chromium` and `chromedriver`.

mod access;
mod browser;
mod guards;
mod server;

use server::Answer;
pub use server::Ui;

use crate::support::*;

/// Gives the plan that waits for approval to install `bundle`.
fn waiting_install(t: &Test, bundle: &Bundle) -> Value {
    t.offer(&[bundle]);
    t.subscribe(bundle, json!({"installPlanApproval": "Manual"}));
    t.plan(bundle, "RequiresApproval")
}

fn plan_page(t: &Test, plan: &Value) -> String {
    format!("plan?namespace={}&name={}", t.name, plan.name())
}

fn approval(plan: &Value) -> String {
    format!("verdict=approve&uid={}", plan.uid())
}
