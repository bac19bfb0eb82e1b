//! Reads a request's query string.

use std::collections::BTreeMap;

use axum::{extract::FromRequestParts, http::request::Parts};
use serde::de::{
    DeserializeOwned, Deserializer, Error as _, IntoDeserializer, Visitor,
    value::{Error, MapDeserializer},
};

use crate::http::problem::{ApiError, ApiResult};

/// The query string, as a `T`.
///
/// An empty value is the same as none, as HTML forms need. The values of a repeated key are joined with commas.
pub(in crate::http) struct QueryParams<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for QueryParams<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> ApiResult<Self> {
        parse_query(parts.uri.query().unwrap_or("")).map(Self)
    }
}

/// Reads a query, or the body of a form.
pub(in crate::http) fn parse_query<T: DeserializeOwned>(query: &str) -> ApiResult<T> {
    let mut values = BTreeMap::<String, String>::new();
    for (key, value) in form_urlencoded::parse(query.as_bytes()) {
        if value.is_empty() {
            continue;
        }
        let joined = values.entry(key.into_owned()).or_default();
        if !joined.is_empty() {
            joined.push(',');
        }
        joined.push_str(&value);
    }
    let entries = values.into_iter().map(|(key, value)| (key, QueryValue(value)));
    serde_path_to_error::deserialize(MapDeserializer::<_, Error>::new(entries))
        .map_err(|error| ApiError::in_field(&error.path().to_string(), error.inner()))
}

/// The text of one parameter, which serde can read as a string, a number, a boolean or the variant of an enum.
struct QueryValue(String);

impl IntoDeserializer<'_> for QueryValue {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

/// Implements methods of `Deserializer` by `str::parse`.
macro_rules! parse_and_visit {
    ($($deserialize:ident => $visit:ident,)*) => {$(
        fn $deserialize<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            visitor.$visit(self.0.parse().map_err(Error::custom)?)
        }
    )*};
}

impl<'de> Deserializer<'de> for QueryValue {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_string(self.0)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &'static str, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_enum(self.0.into_deserializer())
    }

    parse_and_visit! {
        deserialize_bool => visit_bool,
        deserialize_i8 => visit_i8,
        deserialize_i16 => visit_i16,
        deserialize_i32 => visit_i32,
        deserialize_i64 => visit_i64,
        deserialize_u8 => visit_u8,
        deserialize_u16 => visit_u16,
        deserialize_u32 => visit_u32,
        deserialize_u64 => visit_u64,
        deserialize_f32 => visit_f32,
        deserialize_f64 => visit_f64,
    }

    serde::forward_to_deserialize_any! {
        char str string bytes byte_buf unit unit_struct seq tuple tuple_struct map struct identifier ignored_any
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::{ApplyQuery, EventsQuery, ListOrder};

    #[test]
    fn an_empty_value_is_none_and_a_repeated_key_is_a_list() {
        let query: EventsQuery = parse_query("type=A&limit=&%74ype=B%2CC&after=7&order=newest&workload=a+b").unwrap();
        assert_eq!(query.types.as_deref(), Some("A,B,C"));
        assert_eq!(query.limit, None);
        assert_eq!(query.after, Some(7));
        assert_eq!(query.order, Some(ListOrder::Newest));
        assert_eq!(query.workload.as_deref(), Some("a b"));
        assert_eq!(parse_query::<ApplyQuery>("dryRun=true").unwrap().dry_run, Some(true));
    }

    #[test]
    fn a_fault_names_its_parameter() {
        for (query, parameter) in
            [("limit=x", "limit"), ("after=1&after=2", "after"), ("order=up", "order"), ("x=1", "x")]
        {
            let error = parse_query::<EventsQuery>(query).unwrap_err();
            assert!(error.detail.starts_with(parameter), "{query}: {}", error.detail);
        }
    }
}
