//! One installed operator: the chain from catalog to pod, and its history.

use maud::{Markup, html};

use crate::admin::{self, Happening, Installed, Link, LinkState};
use crate::api::{Health, Outcome, Result, VerificationStatus};
use crate::web::address::{self, ObjectQuery, PackageRef};
use crate::web::command;
use crate::web::frame::Page;
use crate::web::parts::{self, Tone, fact};
use crate::web::site::Site;

pub async fn page(site: &Site, query: &ObjectQuery) -> Result<Page> {
    let (namespace, name) = query.object()?;
    let diagnosis = admin::diagnose(&site.api, namespace, name).await?;
    let operator = &diagnosis.operator;
    let history = match operator.subscribed {
        true => admin::history(&site.api, Some(namespace), Some(&operator.name)).await?,
        false => Vec::new(),
    };
    let is_in_chain = |message: &str| diagnosis.links.iter().any(|it| it.message.contains(message));
    let notices = operator.held.iter().chain(&operator.notices);
    let notices = notices.filter(|notice| !is_in_chain(&notice.message));
    let chain = html! { ol.chain { @for it in &diagnosis.links { (link(site, it)) } } };
    let happenings = html! { ul.lines { @for it in history.iter().rev() { (happening(it)) } } };
    let silence = admin::silence(&site.api, Some(namespace), &[]).await;
    let content = html! {
        header.heading.named #title data-region {
            (parts::icon(PackageRef::behind(operator)))
            div {
                h1 { (parts::title_of(operator)) " " (parts::standing(operator)) }
                p.muted { (operator.name) " in " (namespace) }
            }
        }
        div.columns {
            div #state data-region {
            @if let Some(warning) = &silence { (parts::notice(Tone::Bad, "No reports.", warning)) }
                @if operator.health == Health::Failing && !is_in_chain(&operator.message) {
                    (parts::notice(Tone::Bad, "Failing.", &operator.message))
                }
                @for notice in notices {
                    (parts::notice(
                        Tone::Attention, &format!("{}:", notice.reason), &notice.message
                    ))
                }
                (parts::card("From catalog to pod", chain))
                @if let Some(verdict) = &operator.verification { (regressed(&verdict.evidence)) }
                @if !history.is_empty() { (parts::card("History", happenings)) }
            }
            aside #facts data-region { (parts::card("Details", facts(operator))) }
        }
    };
    let title = parts::title_of(operator).into();
    Ok(Page { title, live: Some(address::operator(namespace, name)), content })
}

fn link(site: &Site, link: &Link) -> Markup {
    let (tone, state) = match link.state {
        LinkState::Ok => (Tone::Good, "OK"),
        LinkState::Waiting => (Tone::Attention, "Waiting"),
        LinkState::Broken => (Tone::Bad, "Broken"),
        LinkState::Unknown => (Tone::Quiet, "Unknown"),
        LinkState::NotReached => (Tone::Quiet, "Not reached"),
    };
    html! {
        li {
            div { (parts::badge(tone, state)) }
            div {
                strong { (parts::capitalised(&link.stage.to_string())) }
                @if let Some(object) = &link.object { " " code { (object) } }
                p.muted { (link.message) }
                @if let Some(remedy) = &link.remedy { (parts::notice(tone, "What to do:", command::advice(site, remedy))) }
            }
        }
    }
}

fn regressed(
    VerificationStatus { objects, regressed, watched, .. }: &VerificationStatus,
) -> Markup {
    let lines = html! { ul.lines { @for it in objects { li {
        strong { (it.kind) " " @if let Some(namespace) = &it.namespace { (namespace) "/" } (it.name) }
        small { (it.message) }
    } } } };
    let title = format!("Regressed: {regressed} of {watched} watched");
    html! { @if !objects.is_empty() { (parts::card(title, lines)) } }
}

fn happening(Happening { entry, .. }: &Happening) -> Markup {
    let event = match entry.event {
        Outcome::Installed => "Installed",
        Outcome::Upgraded => "Upgraded to",
        Outcome::RolledBack => "Rolled back to",
        Outcome::Failed => "Failed:",
        Outcome::Untried => "Could not start:",
        Outcome::Rejected => "Rejected:",
        Outcome::Superseded => "Superseded:",
        Outcome::Adopted => "Adopted",
        Outcome::Verified => "Verified",
        Outcome::Regressed => "Regressed:",
        Outcome::Waived => "Verdict waived:",
        Outcome::Reconfigured => "Reconfigured",
    };
    html! {
        li {
            strong { (event) " " (entry.version) }
            small {
                (parts::time(&entry.time))
                @if let Some(approver) = &entry.approved_by { " · approved by " (approver) }
            }
            @if let Some(message) = &entry.message { small { (message) } }
        }
    }
}

fn facts(operator: &Installed) -> Markup {
    let text = |value: &Option<String>| value.clone().unwrap_or_default();
    html! {
        dl.facts {
            (fact("Namespace", &operator.namespace))
            (fact("Package", &operator.package))
            (fact("Version", text(&operator.version)))
            (fact("Available", text(&operator.available_version)))
            (fact("Channel", text(&operator.channel)))
            (fact("Catalog", text(&operator.catalog)))
            (fact("Approval", operator.approval().unwrap_or("No Subscription")))
        }
        @if let Some(plan) = &operator.waiting_plan {
            a.button.primary href=(address::plan(&operator.namespace, plan)) { "Review the plan" }
        }
        @if operator.catalog.is_some() {
            a.button href=(PackageRef::behind(operator).page(&text(&operator.channel))) {
                "Package and upgrades"
            }
        }
    }
}
