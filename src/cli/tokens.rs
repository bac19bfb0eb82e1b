//! `fairlog token`.

use anyhow::Result;
use clap::Subcommand;
use serde_json::{Value, json};
use ureq::http::Method;

use super::{
    client::{Client, Query},
    output::{Output, Shown, note, say, table},
};
use crate::model::{Invalid, Role, TokenName};

#[derive(Subcommand)]
pub enum Token {
    /// Create a named token, and print it. It cannot be shown again
    Create {
        /// The actor of all that it does
        name: TokenName,
        /// viewer, submitter or admin
        #[arg(long, value_parser = role)]
        role: Role,
        /// The namespaces in which a submitter may change workloads
        #[arg(short, long = "namespace", required_if_eq_any = [("role", "submitter"), ("role", "Submitter")], value_name = "NAMESPACE", value_delimiter = ',')]
        namespaces: Option<Vec<String>>,
        /// A submitter's highest priority [default: 0]
        #[arg(long, value_name = "N", allow_negative_numbers = true)]
        max_priority: Option<i32>,
        /// A submitter's longest gracePeriod [default: 5m]
        #[arg(long, value_name = "DURATION")]
        max_grace_period: Option<String>,
        #[command(flatten)]
        output: Output,
    },
    /// List the named tokens
    List {
        #[command(flatten)]
        output: Output,
    },
    /// Revoke a token at once
    Revoke { name: TokenName },
}

fn role(text: &str) -> Result<Role, Invalid> {
    Role::ALL
        .iter()
        .find(|role| role.as_str().eq_ignore_ascii_case(text))
        .map_or_else(|| text.parse(), |role| Ok(*role))
}

impl Token {
    pub fn run(self, client: &Client) -> Result<()> {
        match self {
            Self::Create { name, role, namespaces, max_priority, max_grace_period, output } => {
                let body = json!({"name": name, "role": role, "namespaces": namespaces, "maxPriority": max_priority, "maxGracePeriod": max_grace_period});
                let created = client.post_flags("/v1/tokens", &body)?;
                note("note", "keep this token safe, for it cannot be shown again");
                output.show(&created, |it| it["token"].text())
            }
            Self::List { output } => output.show(&client.get("/v1/tokens", &Query::default())?, list),
            Self::Revoke { name } => {
                client.send(Method::DELETE, &format!("/v1/tokens/{name}"), &Query::default(), "")?;
                say(format!("The token {name} is revoked."))
            }
        }
    }
}

fn list(tokens: &Value) -> String {
    let row = |it: &Value| {
        let bounds = &it["bounds"];
        let namespaces = bounds["namespaces"].items().iter().map(Shown::text).collect::<Vec<_>>().join(",");
        vec![
            it["name"].text(),
            it["role"].text(),
            it["created"].clock(),
            bounds["maxPriority"].text(),
            bounds["maxGracePeriod"].text(),
            namespaces,
        ]
    };
    match tokens["items"].items() {
        [] => "There are no named tokens.".into(),
        items => {
            table(&["NAME", "ROLE", "CREATED", "MAX PRIORITY", "MAX GRACE PERIOD", "NAMESPACES"], items.iter().map(row))
        }
    }
}
