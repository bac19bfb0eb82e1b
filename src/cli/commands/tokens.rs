//! `fairlog token`.

use anyhow::Result;
use clap::Subcommand;

use crate::{
    api::TokenRequest,
    cli::{
        flags::{keyword_in_any_case, parse_field},
        output::{OutputFlag, note, say},
        text,
    },
    client::Client,
    model::{Invalid, Role, TokenName},
};

/// The subcommands of `fairlog token`.
#[derive(Subcommand)]
pub enum TokenCommand {
    /// Create a named token, and print it. It cannot be shown again
    Create {
        /// The actor of all that it does
        name: TokenName,
        /// viewer, submitter or admin
        #[arg(long, value_parser = role)]
        role: Role,
        /// The namespaces whose workloads it may see, and as a submitter change [default: a viewer sees all]
        #[arg(short, long = "namespace", required_if_eq_any = [("role", "submitter"), ("role", "Submitter")], value_name = "NAMESPACE", value_delimiter = ',')]
        namespaces: Vec<String>,
        /// A submitter's highest priority [default: 0]
        #[arg(long, value_name = "N", allow_negative_numbers = true)]
        max_priority: Option<i32>,
        /// A submitter's longest gracePeriod [default: 5m]
        #[arg(long, value_name = "DURATION")]
        max_grace_period: Option<String>,
        #[command(flatten)]
        output: OutputFlag,
    },
    /// List the named tokens
    List {
        #[command(flatten)]
        output: OutputFlag,
    },
    /// Revoke a token at once
    Revoke {
        /// The token's name
        name: TokenName,
    },
}

fn role(text: &str) -> Result<Role, Invalid> {
    keyword_in_any_case(Role::ALL, text)
}

impl TokenCommand {
    /// Creates, lists or revokes named tokens.
    pub fn run(self, client: &Client) -> Result<()> {
        match self {
            Self::Create { name, role, namespaces, max_priority, max_grace_period, output } => {
                let created = client.create_token(&TokenRequest {
                    name: name.to_string(),
                    role,
                    namespaces,
                    max_priority,
                    max_grace_period: parse_field("maxGracePeriod", max_grace_period.as_deref())?,
                })?;
                note("note", "keep this token safe, for it cannot be shown again");
                output.format.show(&created, |created| created.token.clone().unwrap_or_default())
            }
            Self::List { output } => output.format.show(&client.tokens()?, text::objects::tokens),
            Self::Revoke { name } => {
                client.revoke_token(&name)?;
                say(format!("The token {name} is revoked."))
            }
        }
    }
}
