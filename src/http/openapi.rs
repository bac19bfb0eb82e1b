//! The OpenAPI document. The handlers in `routes` describe themselves, and this file adds what they have in common.

use axum::http::Method;
use utoipa::{
    OpenApi as _,
    openapi::{
        Content, OpenApi, Ref, RefOr, ResponseBuilder, Schema,
        security::{Http, HttpAuthScheme, SecurityScheme},
    },
};

use super::{auth::required_role, problem::PROBLEM_JSON, routes};
use crate::{
    api::{AuditFormat, ContinueToken, ListOrder, Period, ProblemDocument, Span, UsageFormat, When},
    model::Kind,
};

/// The head of the document. It lists the schemas that `utoipa` does not find by itself, such as those of parameters.
#[derive(utoipa::OpenApi)]
#[openapi(
    info(title = "fairlog", description = "A fair-share scheduler that remembers. Errors are RFC 9457 problem documents."),
    security(("token" = [])),
    components(schemas(ProblemDocument, When, Span, ListOrder, Kind, Period, UsageFormat, AuditFormat, ContinueToken))
)]
struct OpenApiHead;

/// The API's description, as `api/openapi.json` holds it.
pub fn openapi() -> OpenApi {
    let mut document = OpenApiHead::openapi();
    document.merge(routes::all().into_openapi());
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("token", bearer);
    describe_roles_and_errors(&mut document);
    allow_fields_beside_precondition(&mut document);
    document
}

/// Says of every operation what role it needs, and that any other status comes with a problem document.
fn describe_roles_and_errors(document: &mut OpenApi) {
    let content = Content::new(Some(Ref::from_schema_name("ProblemDocument")));
    let error = ResponseBuilder::new().description("An error").content(PROBLEM_JSON, content).build();
    for (path, item) in &mut document.paths.paths {
        let operations = [
            (Method::GET, &mut item.get),
            (Method::POST, &mut item.post),
            (Method::PATCH, &mut item.patch),
            (Method::DELETE, &mut item.delete),
        ];
        for (method, operation) in operations {
            let Some(operation) = operation else { continue };
            if path.starts_with("/v1") {
                operation.description = Some(format!("Needs the role {}.", required_role(&method, path)));
            }
            operation.responses.responses.insert("default".into(), error.clone().into());
        }
    }
}

/// `Precondition` denies unknown fields, as a query must. Other bodies include its schema with `allOf`, where that
/// would forbid their own fields, such as `outcome`.
fn allow_fields_beside_precondition(document: &mut OpenApi) {
    let schemas = &mut document.components.get_or_insert_default().schemas;
    if let Some(RefOr::T(Schema::Object(precondition))) = schemas.get_mut("Precondition") {
        precondition.additional_properties = None;
    }
}
