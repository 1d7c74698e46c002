//! Which address leads to what.

use std::sync::Arc;

use axum::extract::{Form, Query, State};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{MethodRouter, get};
use axum::{Router, middleware};
use http::header::CONTENT_TYPE;
use serde::Deserialize;

use super::address::ObjectQuery;
use super::frame::{DEPENDENCIES, HUB, INSTALLED, PLANS, respond, respond_for_all};
use super::pages::{
    clusters, decision, dependencies, hub, installed, operator, package, plan, plans,
};
use super::{Guard, Member, Site, guard, icon};
use crate::api::ErrorKind;

type Shared = State<Arc<Site>>;
type Object = Query<ObjectQuery>;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Entrance {
    token: String,
}

pub fn router(site: Site, guard: Guard) -> Router {
    guarded(pages().with_state(Arc::new(site)), guard)
}

pub fn router_for_all(members: Vec<Arc<Member>>, guard: Guard) -> Router {
    let sites =
        members.iter().enumerate().filter_map(|(folder, it)| Some((folder, it.site.clone()?)));
    let each = sites.fold(Router::new(), |all, (folder, site)| {
        all.nest(&format!("/{folder}/"), pages().with_state(site))
    });
    let overview = async |State(members): State<Arc<[Arc<Member>]>>| {
        respond_for_all(clusters::page(&members).await)
    };
    guarded(each.route("/", get(overview).with_state(members.into())), guard)
}

fn guarded(pages: Router, guard: Guard) -> Router {
    let guard = Arc::new(guard);
    let admit = async |State(guard): State<Arc<Guard>>, Query(given): Query<Entrance>| {
        guard.admit(&given.token)
    };
    Router::new()
        .route("/", get(admit).with_state(guard.clone()))
        .route("/assets/style.css", asset("text/css", include_str!("assets/style.css")))
        .route("/assets/script.js", asset("text/javascript", include_str!("assets/script.js")))
        .route("/assets/logo.svg", asset("image/svg+xml", include_str!("assets/logo.svg")))
        .nest(guard.root(), pages)
        .layer(middleware::from_fn_with_state(guard, guard::check))
}

fn asset(media_type: &str, content: &'static str) -> MethodRouter {
    let headers = [(CONTENT_TYPE, format!("{media_type}; charset=utf-8"))];
    get(move || std::future::ready((headers.clone(), content)))
}

fn pages() -> Router<Arc<Site>> {
    let installed = async |site: Shared| respond(&site, INSTALLED, installed::page(&site).await);
    let operator = async |site: Shared, it: Object| {
        respond(&site, INSTALLED, operator::page(&site, &it).await)
    };
    let plans = async |site: Shared| respond(&site, PLANS, plans::page(&site).await);
    let plan = async |site: Shared, it: Object| respond(&site, PLANS, plan::page(&site, &it).await);
    let hub = async |site: Shared, search: Query<hub::Search>| {
        respond(&site, HUB, hub::page(&site, &search).await)
    };
    let package =
        async |site: Shared, it: Object| respond(&site, HUB, package::page(&site, &it).await);
    let dependencies =
        async |site: Shared| respond(&site, DEPENDENCIES, dependencies::page(&site).await);
    let icon = async |site: Shared, it: Object| icon::of_package(&site, &it).await;
    let missing = async |site: Shared| {
        respond(&site, INSTALLED, Err(ErrorKind::NotFound.because("there is no such page")))
    };
    Router::new()
        .route("/", get(installed))
        .route("/operator", get(operator))
        .route("/plans", get(plans))
        .route("/plan", get(plan).post(decide))
        .route("/hub", get(hub))
        .route("/package", get(package))
        .route("/dependencies", get(dependencies))
        .route("/icon", get(icon))
        .fallback(missing)
}

async fn decide(site: Shared, query: Object, decision: Form<decision::Decision>) -> Response {
    match decision.carry_out(&site, &query).await {
        Ok(plan) => Redirect::to(&plan).into_response(),
        Err(error) => respond(&site, PLANS, Err(error)),
    }
}
