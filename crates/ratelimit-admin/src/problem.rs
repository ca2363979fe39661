//! Errors, as RFC 9457 has them.

use axum::{
    Json,
    http::{StatusCode, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
};
use ratelimit_core::{PolicyError, control::ControlError};
use serde::Serialize;
use utoipa::ToSchema;

pub(crate) const MEDIA_TYPE: &str = "application/problem+json";

/// Why a request was refused. It has changed nothing.
#[derive(Debug, Serialize, ToSchema)]
pub struct Problem {
    /// The status code.
    status: u16,
    /// Its name.
    title: &'static str,
    /// What is wrong.
    detail: String,
    /// The field, parameter or header at fault.
    #[serde(skip_serializing_if = "Option::is_none")]
    field: Option<String>,
    /// The line at fault, in a policy.
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<usize>,
    /// How to mend it.
    #[serde(skip_serializing_if = "Option::is_none")]
    hint: Option<String>,
}

impl Problem {
    /// A problem with no field at fault.
    pub fn new(status: StatusCode, detail: impl Into<String>) -> Self {
        let title = status.canonical_reason().unwrap_or_default();
        let (status, detail) = (status.as_u16(), detail.into());
        Self { status, title, detail, field: None, line: None, hint: None }
    }

    /// A 400 that names the field.
    pub(crate) fn invalid(field: &str, cause: impl std::fmt::Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, format!("`{field}`: {cause}")).at(field)
    }

    pub(crate) fn at(self, field: &str) -> Self {
        Self { field: Some(field.to_owned()), ..self }
    }

    /// For a fault inside the object that is called `parent`.
    pub(crate) fn within(self, parent: &str) -> Self {
        let field = self.field.as_ref().map_or(parent.to_owned(), |own| format!("{parent}.{own}"));
        self.at(&field)
    }

    /// For a request that has another name for one of a rule's fields.
    pub(crate) fn renaming(mut self, rules_name: &str, own_name: &str) -> Self {
        if self.field.as_deref() != Some(rules_name) {
            return self;
        }
        self.detail = self.detail.replacen(&format!("`{rules_name}`"), &format!("`{own_name}`"), 1);
        self.at(own_name)
    }
}

impl From<PolicyError> for Problem {
    fn from(error: PolicyError) -> Self {
        let (field, line, hint) = (error.field(), error.line(), Some(error.hint().to_owned()));
        Self { field, line, hint, ..Self::new(StatusCode::BAD_REQUEST, error.to_string()) }
    }
}

impl From<ControlError> for Problem {
    fn from(error: ControlError) -> Self {
        let problem = |status| Self::new(status, error.to_string());
        match &error {
            ControlError::Invalid(error) => error.clone().into(),
            ControlError::NoSuchRule => problem(StatusCode::NOT_FOUND).at("id"),
            ControlError::NoSuchVersion(_) => problem(StatusCode::NOT_FOUND).at("version"),
            ControlError::Stale { .. } => problem(StatusCode::PRECONDITION_FAILED).at("If-Match"),
            ControlError::Store(_) => problem(StatusCode::SERVICE_UNAVAILABLE),
            _ => problem(StatusCode::CONFLICT),
        }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::BAD_REQUEST);
        (status, [(CONTENT_TYPE, MEDIA_TYPE)], Json(self)).into_response()
    }
}
