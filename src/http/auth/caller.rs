//! The holder of a token, and the limits on what a submitter may ask for.

use std::sync::Arc;

use axum::http::StatusCode;

use crate::{
    daemon::SessionKey,
    engine::Origin,
    http::{
        App,
        problem::{ApiError, ApiResult},
    },
    model::{Actor, Millis, TokenBounds, TokenGrant},
    render::words::listed,
};

/// Whoever presented a valid token.
#[derive(Debug, Clone)]
pub(in crate::http) struct Caller {
    grant: Arc<TokenGrant>,
    token_hash: blake3::Hash,
}

/// Authentication.
impl Caller {
    /// The caller that a token belongs to, unless the token is unknown or revoked.
    pub fn with_token(app: &App, token: &str) -> Option<Self> {
        let presented = blake3::hash(token.trim().as_bytes());
        Self::find(app, |_, token_hash| token_hash == presented)
    }

    /// The caller who has the token of a name. Only an open session of that token may stand in for the token itself.
    pub fn named(app: &App, name: &str) -> Option<Self> {
        Self::find(app, |token_name, _| token_name == name)
    }

    /// The key of the caller's session with this secret. It depends on the token, so a revocation ends the session.
    pub fn session_key(&self, secret: &str) -> SessionKey {
        SessionKey(blake3::keyed_hash(self.token_hash.as_bytes(), secret.as_bytes()))
    }

    /// Resolves once the caller's token is revoked.
    pub async fn until_revoked(self, app: App) {
        let mut keyring = app.daemon.keyring.clone();
        while Self::find(&app, |_, token_hash| token_hash == self.token_hash).is_some() {
            if keyring.changed().await.is_err() {
                // The daemon has no writer, so no token will ever be revoked.
                return std::future::pending().await;
            }
        }
    }

    /// Finds the admin token or a named token by its name or its hash. `blake3::Hash` compares in constant time.
    fn find(app: &App, is_match: impl Fn(&str, blake3::Hash) -> bool) -> Option<Self> {
        if is_match(TokenGrant::ADMIN, app.config.admin) {
            return Some(Self { grant: Arc::new(TokenGrant::admin()), token_hash: app.config.admin });
        }
        let keyring = app.daemon.keyring.borrow().clone();
        let record = keyring.0.iter().find(|record| is_match(record.permit.name.as_str(), record.hash.into()))?;
        Some(Self { grant: Arc::new(record.permit.clone()), token_hash: record.hash.into() })
    }
}

/// Authorisation.
impl Caller {
    /// The token's name, role and limits.
    pub fn grant(&self) -> &TokenGrant {
        &self.grant
    }

    /// The bounds of a token with namespaces.
    pub fn limits(&self) -> Option<&TokenBounds> {
        self.grant.bounds.as_ref()
    }

    /// How the log names the caller's writes, without a message.
    pub fn origin(&self) -> Origin {
        Origin { actor: Actor::trusted(self.grant.name.as_str()), message: None }
    }

    /// Refuses a change to the workloads of a namespace that is not the caller's.
    pub fn check_namespace(&self, namespace: &str) -> ApiResult<()> {
        match self.limits() {
            Some(TokenBounds { namespaces, .. }) if !namespaces.contains(namespace) => {
                Err(self.forbidden(&format!("may change workloads only in {}", listed(namespaces))))
            }
            _ => Ok(()),
        }
    }

    /// Refuses a priority above the caller's highest.
    pub fn check_priority(&self, priority: i32) -> ApiResult<()> {
        match self.limits() {
            Some(TokenBounds { max_priority, .. }) if priority > *max_priority => {
                Err(self.forbidden(&format!("allows a priority of at most {max_priority}, not {priority}")))
            }
            _ => Ok(()),
        }
    }

    /// Refuses a grace period beyond the caller's longest.
    pub fn check_grace_period(&self, grace_period: Millis) -> ApiResult<()> {
        match self.limits() {
            Some(TokenBounds { max_grace_period, .. }) if grace_period > *max_grace_period => {
                Err(self.forbidden(&format!("allows a gracePeriod of at most {max_grace_period}, not {grace_period}")))
            }
            _ => Ok(()),
        }
    }

    fn forbidden(&self, limit: &str) -> ApiError {
        ApiError::new(StatusCode::FORBIDDEN, format!("the token {} {limit}", self.grant.name))
    }
}
