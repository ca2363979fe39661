//! The dashboard's files, which hold no data and so need no token.

use axum::{
    Router,
    extract::OriginalUri,
    http::header::{
        CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY,
        X_CONTENT_TYPE_OPTIONS,
    },
    response::IntoResponse,
    routing::get,
};

/// Only our own files, and no way from a string to markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'";

macro_rules! files {
    ($($kind:literal: [$($name:literal),*]),*) => {
        [$($((concat!("/assets/", $name), $kind, include_str!(concat!("../../assets/", $name)))),*),*]
    };
}

/// The page and what it loads.
pub(crate) fn dashboard() -> Router {
    let files = files! {
        "image/svg+xml": ["icon.svg"],
        "text/css; charset=utf-8": ["theme.css", "layout.css", "widgets.css"],
        "text/javascript; charset=utf-8": [
            "actions.js", "api.js", "chart.js", "dialog.js", "diff.js", "dom.js", "format.js",
            "icons.js", "main.js", "session.js", "widgets.js",
            "pages/audit.js", "pages/health.js", "pages/lookup.js", "pages/outages.js",
            "pages/overview.js", "pages/policy.js", "pages/rules.js", "pages/talkers.js"
        ]
    };
    files.into_iter().fold(Router::new().route("/", get(page)), |router, (path, kind, text)| {
        router.route(path, get(move || async move { file(kind, text) }))
    })
}

/// Its links are relative, so that it works under any prefix, with or without a final slash.
async fn page(OriginalUri(uri): OriginalUri) -> impl IntoResponse {
    let last = uri.path().rsplit('/').next().unwrap_or_default();
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-._~%".contains(&byte);
    let root = match !last.is_empty() && last.bytes().all(is_plain) {
        true => format!("./{last}"),
        false => ".".to_owned(),
    };
    let page = include_str!("../../assets/index.html").replace("{root}", &root);
    file("text/html; charset=utf-8", page)
}

fn file(kind: &'static str, text: impl IntoResponse) -> impl IntoResponse {
    let headers = [
        (CONTENT_TYPE, kind),
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (REFERRER_POLICY, "no-referrer"),
        (CACHE_CONTROL, "no-cache"),
    ];
    (headers, text)
}
