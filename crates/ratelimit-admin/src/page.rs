//! Lists in pages. The body is a JSON array, and a `Link` header leads to the next.

use axum::{
    Json,
    extract::FromRequestParts,
    http::{header::LINK, request::Parts},
    response::{AppendHeaders, IntoResponse, Response},
};
use serde::{Deserialize, Serialize};
use utoipa::IntoParams;

use crate::{extract::Query, problem::Problem};

const DEFAULT_LIMIT: u32 = 1000;
const MAX_LIMIT: u32 = 10_000;

#[derive(Debug, Clone, Copy, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct Page {
    /// How many items to skip.
    #[param(default = 0, maximum = 4_294_967_295_u32)]
    offset: u32,
    /// The most items to return.
    #[param(default = 1000, minimum = 1, maximum = 10_000)]
    limit: u32,
}

impl Default for Page {
    fn default() -> Self {
        Self { offset: 0, limit: DEFAULT_LIMIT }
    }
}

impl<S: Sync> FromRequestParts<S> for Page {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Problem> {
        let Query(page) = Query::<Self>::from_request_parts(parts, state).await?;
        let is_in_range = (1..=MAX_LIMIT).contains(&page.limit);
        let refusal = || Problem::invalid("limit", format!("it must be 1 to {MAX_LIMIT}"));
        is_in_range.then_some(page).ok_or_else(refusal)
    }
}

impl Page {
    /// The place after the page's last.
    pub(crate) fn end(self) -> usize {
        (self.offset as usize).saturating_add(self.limit as usize)
    }

    /// This page of a list, with its length in `X-Total-Count`.
    pub(crate) fn of<T, V: Serialize>(self, all: Vec<T>, view: impl FnMut(T) -> V) -> Response {
        ([("x-total-count", all.len())], self.of_the_start(all, view)).into_response()
    }

    /// This page of a list that was read only as far as one past [`end`](Self::end).
    pub(crate) fn of_the_start<T, V: Serialize>(
        self,
        start: Vec<T>,
        view: impl FnMut(T) -> V,
    ) -> Response {
        let next = format!("<?offset={}&limit={}>; rel=\"next\"", self.end(), self.limit);
        let next = (start.len() > self.end()).then_some((LINK, next));
        let items = start.into_iter().take(self.end()).skip(self.offset as usize).map(view);
        (AppendHeaders(next), Json(items.collect::<Vec<_>>())).into_response()
    }
}
