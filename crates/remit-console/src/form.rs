//! What a form sends, and what the script is told to do next.

use std::{collections::HashMap, fmt::Display, str::FromStr};

use askama::Template;
use axum::{
    Json,
    body::to_bytes,
    extract::{FromRequest, Request},
    response::{IntoResponse, Response},
};
use remit_core::{Code, Error, Result, input, yaml};
use serde::Serialize;
use serde_json::{Map, Value};

use crate::guard::{Failure, Reply};

const MAX_BODY: usize = 4 << 20;

/// A field is named as the API names it, so that an operation's error finds its place in the form.
pub(crate) struct Form(HashMap<String, String>);

impl<S: Sync> FromRequest<S> for Form {
    type Rejection = Failure;

    async fn from_request(request: Request, _: &S) -> Reply<Self> {
        let too_large = |_| Error::new(Code::TooLarge, format!("a form holds at most {} MiB", MAX_BODY >> 20));
        Ok(Self(input::from_json(&to_bytes(request.into_body(), MAX_BODY).await.map_err(too_large)?)?))
    }
}

impl Form {
    /// Exactly as it was typed.
    pub(crate) fn text(&self, field: &str) -> String {
        self.0.get(field).cloned().unwrap_or_default()
    }

    /// Trimmed, and none if that leaves nothing.
    pub(crate) fn optional(&self, field: &str) -> Option<String> {
        self.0.get(field).map(|text| text.trim().to_owned()).filter(|text| !text.is_empty())
    }

    pub(crate) fn line(&self, field: &str) -> String {
        self.optional(field).unwrap_or_default()
    }

    pub(crate) fn ticked(&self, field: &str) -> bool {
        self.0.contains_key(field)
    }

    pub(crate) fn parse<T: FromStr<Err: Display>>(&self, field: &str) -> Result<T> {
        self.line(field).parse().map_err(|problem| Error::invalid(field, problem))
    }

    pub(crate) fn parse_optional<T: FromStr<Err: Display>>(&self, field: &str) -> Result<Option<T>> {
        self.optional(field).map(|_| self.parse(field)).transpose()
    }

    /// A YAML mapping, which may be empty.
    pub(crate) fn mapping(&self, field: &str) -> Result<Map<String, Value>> {
        let read = yaml::from_yaml::<Option<_>>(&self.text(field));
        read.map(Option::unwrap_or_default).map_err(|error| error.with("field", field))
    }
}

/// A patch that turns `old` into `new`, leaving nothing of the old behind.
pub(crate) fn replacement(old: &impl Serialize, new: &impl Serialize) -> Map<String, Value> {
    let cleared = fields(old).into_iter().map(|(key, _)| (key, Value::Null));
    cleared.chain(fields(new)).collect()
}

pub(crate) fn fields(value: &impl Serialize) -> Map<String, Value> {
    if let Ok(Value::Object(fields)) = serde_json::to_value(value) { fields } else { Map::new() }
}

/// Leaves out whatever equals its default, at any depth.
pub(crate) fn without(mut fields: Map<String, Value>, defaults: &Map<String, Value>) -> Map<String, Value> {
    fields.retain(|key, value| {
        if let (Value::Object(inner), Some(Value::Object(defaults))) = (&mut *value, defaults.get(key)) {
            let kind = inner.get("kind").cloned();
            *inner = without(std::mem::take(inner), defaults);
            // A workspace that sets anything must name its kind.
            let is_set = !inner.is_empty();
            inner.extend(kind.map(|kind| ("kind".to_owned(), kind)));
            return is_set;
        }
        defaults.get(key) != Some(value)
    });
    fields
}

/// With none of these, the page is only brought up to date.
#[derive(Default, Serialize)]
pub(crate) struct Done {
    /// A few words that say what happened.
    said: Option<String>,
    /// To put in the element that the form names.
    html: Option<String>,
    /// To show in a dialog first.
    secrets: Option<String>,
    go: Option<String>,
}

#[derive(Template)]
#[template(path = "parts/secrets.html")]
struct Secrets<'a>(Vec<(&'a str, String)>);

impl Done {
    pub(crate) fn said(words: impl Display) -> Self {
        Self { said: Some(words.to_string()), ..Self::default() }
    }

    pub(crate) fn go(path: impl Display) -> Self {
        Self::default().then(path)
    }

    pub(crate) fn then(self, path: impl Display) -> Self {
        Self { go: Some(path.to_string()), ..self }
    }

    pub(crate) fn show(part: impl Template) -> Reply<Self> {
        Ok(Self { html: Some(part.render()?), ..Self::default() })
    }

    /// Shows, this once, each labelled secret that there is.
    pub(crate) fn revealing<const N: usize>(self, secrets: [(&str, Option<String>); N]) -> Reply<Self> {
        let secrets: Vec<_> = secrets.into_iter().filter_map(|(label, secret)| Some((label, secret?))).collect();
        Ok(Self { secrets: (!secrets.is_empty()).then(|| Secrets(secrets).render()).transpose()?, ..self })
    }
}

impl IntoResponse for Done {
    fn into_response(self) -> Response {
        Json(self).into_response()
    }
}
