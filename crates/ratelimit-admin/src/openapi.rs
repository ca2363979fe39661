//! The API's description, made from its handlers and types.

use axum::{
    Json,
    extract::{NestedPath, rejection::NestedPathRejection},
};
use utoipa::{
    OpenApi as _,
    openapi::{
        Content, Info, OpenApi, Ref, ResponseBuilder, Server,
        security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme},
    },
};

use crate::{api, observe, problem};

#[derive(utoipa::OpenApi)]
#[openapi(paths(openapi), components(schemas(problem::Problem)))]
struct Api;

/// This description.
#[utoipa::path(get, path = "/openapi.json", tag = "service", responses(
    (status = OK, description = "OpenAPI 3.1", body = Object),
))]
pub(crate) async fn openapi(prefix: Result<NestedPath, NestedPathRejection>) -> Json<OpenApi> {
    let mut api =
        Api::openapi().merge_from(api::Api::openapi()).merge_from(observe::Api::openapi());
    api.info = Info::new("tower-ratelimit admin API", env!("CARGO_PKG_VERSION"));
    api.servers = Some(vec![Server::new(prefix.as_ref().map_or("/", NestedPath::as_str))]);

    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    api.components.get_or_insert_default().add_security_scheme("token", bearer);
    api.security = Some(vec![SecurityRequirement::new::<_, _, &str>("token", [])]);

    let problem = Content::new(Some(Ref::from_schema_name("Problem")));
    let refusal = ResponseBuilder::new().description("Refused; nothing has changed");
    let refusal = refusal.content(problem::MEDIA_TYPE, problem).build();
    for path in api.paths.paths.values_mut() {
        let operations = [&mut path.get, &mut path.post, &mut path.put, &mut path.delete];
        for operation in operations.into_iter().flatten() {
            for status in ["4XX", "503"] {
                operation.responses.responses.insert(status.to_owned(), refusal.clone().into());
            }
        }
    }
    Json(api)
}
