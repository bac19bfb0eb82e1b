//! Creates and revokes named tokens in a keyring.

use crate::{
    daemon::{MAX_TOKENS, WriteError},
    model::{Event, TokenName},
    store::{Keyring, TokenRecord},
};

/// A change to the named tokens.
#[derive(Debug)]
pub enum TokenChange {
    /// Adds a token, whose name must be new.
    Create(TokenRecord),
    /// Removes the token of this name.
    Revoke(TokenName),
}

impl TokenChange {
    /// Changes the keyring, and returns the event that records the change.
    pub(in crate::daemon) fn apply_to(self, Keyring(tokens): &mut Keyring) -> Result<Event, WriteError> {
        match self {
            Self::Create(token) => {
                if tokens.iter().any(|other| other.permit.name == token.permit.name) {
                    return Err(WriteError::TokenExists(token.permit.name));
                }
                if tokens.len() >= MAX_TOKENS {
                    return Err(WriteError::TooManyTokens);
                }
                let event = Event::TokenCreated { name: token.permit.name.clone(), role: token.permit.role };
                tokens.push(token);
                Ok(event)
            }
            Self::Revoke(name) => {
                let Some(index) = tokens.iter().position(|token| token.permit.name == name) else {
                    return Err(WriteError::UnknownToken(name));
                };
                tokens.remove(index);
                Ok(Event::TokenRevoked { name })
            }
        }
    }
}
