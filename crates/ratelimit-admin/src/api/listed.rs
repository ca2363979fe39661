//! Blocks and allows.

use axum::{extract::State, response::Response};
use ratelimit_core::{Limiter, policy::Match, rules::Rule};
use serde::Deserialize;
use utoipa::ToSchema;

use super::{
    Reason,
    rule::{self, Changed, List, RuleChange, RuleView},
};
use crate::{
    auth::Writer,
    extract::{Json, Query, Segment},
    page::Page,
    problem::Problem,
};

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Listing {
    /// Attributes, each with a value or a list of them. An API key may be given as its digest.
    #[serde(rename = "match")]
    #[schema(value_type = Object, example = json!({"ip": "198.18.0.0/16"}))]
    matching: Match,
    /// Without one, it lasts until it is ended.
    #[schema(example = "1h")]
    duration: Option<String>,
    #[schema(min_length = 1, max_length = 1000, example = "scraping")]
    reason: String,
}

impl Listing {
    async fn add(self, limiter: &Limiter, kind: fn(Match) -> Rule, writer: &Writer) -> Changed {
        let why = writer.because(self.reason);
        rule::add(limiter, kind(self.matching), self.duration.as_deref(), &why).await
    }
}

/// The live blocks, newest first.
#[utoipa::path(get, path = "/blocks", tag = "blocks", params(Page), responses(
    (status = OK, description = "A page of them", body = [RuleView]),
))]
pub(super) async fn list_blocks(
    State(limiter): State<Limiter>,
    page: Page,
) -> Result<Response, Problem> {
    List::Blocks.show(limiter, page).await
}

/// Refuses every request that matches.
#[utoipa::path(post, path = "/blocks", tag = "blocks", request_body = Listing, responses(
    (status = OK, description = "The new block", body = RuleChange),
))]
pub(super) async fn add_block(
    writer: Writer,
    State(limiter): State<Limiter>,
    Json(listing): Json<Listing>,
) -> Changed {
    listing.add(&limiter, Rule::Block, &writer).await
}

/// Ends a block.
#[utoipa::path(delete, path = "/blocks/{id}", tag = "blocks", params(("id" = String, Path), Reason),
    responses((status = OK, description = "The block that was ended", body = RuleChange)),
)]
pub(super) async fn end_block(
    writer: Writer,
    State(limiter): State<Limiter>,
    Segment(id): Segment,
    Query(Reason { reason }): Query<Reason>,
) -> Changed {
    List::Blocks.end(&limiter, &id, &writer.because(reason)).await
}

/// The live allows, newest first.
#[utoipa::path(get, path = "/allows", tag = "allows", params(Page), responses(
    (status = OK, description = "A page of them", body = [RuleView]),
))]
pub(super) async fn list_allows(
    State(limiter): State<Limiter>,
    page: Page,
) -> Result<Response, Problem> {
    List::Allows.show(limiter, page).await
}

/// Lets every request that matches, and is not blocked, skip all limits.
#[utoipa::path(post, path = "/allows", tag = "allows", request_body = Listing, responses(
    (status = OK, description = "The new allow", body = RuleChange),
))]
pub(super) async fn add_allow(
    writer: Writer,
    State(limiter): State<Limiter>,
    Json(listing): Json<Listing>,
) -> Changed {
    listing.add(&limiter, Rule::Allow, &writer).await
}

/// Ends an allow.
#[utoipa::path(delete, path = "/allows/{id}", tag = "allows", params(("id" = String, Path), Reason),
    responses((status = OK, description = "The allow that was ended", body = RuleChange)),
)]
pub(super) async fn end_allow(
    writer: Writer,
    State(limiter): State<Limiter>,
    Segment(id): Segment,
    Query(Reason { reason }): Query<Reason>,
) -> Changed {
    List::Allows.end(&limiter, &id, &writer.because(reason)).await
}
