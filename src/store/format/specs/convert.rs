//! Converts between the model's specs and their stored twins. A field that one side lacks fails to compile.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{model::is_default, store::format::Undecodable};

/// The result of converting a stored value to the model's.
pub(super) type Loaded<T> = Result<T, Undecodable>;

/// A type in which the model's type `M` is stored.
pub(super) trait StoredAs<M>: Sized {
    /// The stored form of a model's value.
    fn store(value: &M) -> Self;
    /// The model's form of a stored value.
    fn load(self) -> Loaded<M>;
}

impl<M, S: StoredAs<M>> StoredAs<Option<M>> for Option<S> {
    fn store(value: &Option<M>) -> Self {
        value.as_ref().map(S::store)
    }

    fn load(self) -> Loaded<Option<M>> {
        self.map(S::load).transpose()
    }
}

impl<M, S: StoredAs<M>> StoredAs<Vec<M>> for Vec<S> {
    fn store(values: &Vec<M>) -> Self {
        values.iter().map(S::store).collect()
    }

    fn load(self) -> Loaded<Vec<M>> {
        self.into_iter().map(S::load).collect()
    }
}

impl<K: Ord, M, S: StoredAs<M>> StoredAs<BTreeMap<K, M>> for BTreeMap<String, S>
where
    String: StoredAs<K>,
{
    fn store(map: &BTreeMap<K, M>) -> Self {
        map.iter().map(|(key, value)| (String::store(key), S::store(value))).collect()
    }

    fn load(self) -> Loaded<BTreeMap<K, M>> {
        self.into_iter().map(|(key, value)| Ok((key.load()?, value.load()?))).collect()
    }
}

/// Implements [`StoredAs`] for pairs of a stored type and a model's type, from two closures.
macro_rules! stored_as {
    ($stored:ty: $($model:ty),+; $store:expr, $load:expr) => {$(
        impl StoredAs<$model> for $stored {
            fn store(value: &$model) -> Self {
                let store: fn(&$model) -> Self = $store;
                store(value)
            }

            fn load(self) -> Loaded<$model> {
                let load: fn(Self) -> Loaded<$model> = $load;
                load(self)
            }
        }
    )+};
}

/// Implements [`StoredAs`] for types that are stored as themselves.
macro_rules! stored_unchanged {
    ($($type:ty),+) => {$( stored_as!($type: $type; Clone::clone, Ok); )+};
}

/// Stores names as strings. Loading does not check them: they were checked when applied, and a later check may be stricter.
macro_rules! stored_names {
    ($($type:ident),+) => {$(
        stored_as!(String: model::$type; ToString::to_string, |text| Ok(model::$type::trusted(text)));
    )+};
}

/// Declares the stored twins of the model's keyword enums.
macro_rules! stored_enums {
    ($($type:ident { $($variant:ident),+ })+) => {$(
        stored_keywords!($type { $($variant),+ });
        stored_as!($type: model::$type; |value| (*value).into(), |stored| Ok(stored.into()));
    )+};
}

/// Declares the stored twin of a struct of the model. The fields after `optional` are left out while they are empty.
macro_rules! stored_structs {
    ($($type:ident {
        $($(#[$meta:meta])* $field:ident: $field_type:ty),*
    } $(optional {
        $($optional:ident: $optional_type:ty),+
    })?;)+) => {$(
        #[derive(Serialize, Deserialize)]
        #[serde(rename_all = "camelCase", deny_unknown_fields)]
        struct $type {
            $($(#[$meta])* $field: $field_type,)*
            $($(#[serde(default, skip_serializing_if = "Emptiable::is_empty")] $optional: $optional_type,)+)?
        }

        impl StoredAs<model::$type> for $type {
            fn store(model::$type { $($field,)* $($($optional,)+)? }: &model::$type) -> Self {
                Self { $($field: StoredAs::store($field),)* $($($optional: StoredAs::store($optional),)+)? }
            }

            fn load(self) -> Loaded<model::$type> {
                Ok(model::$type { $($field: self.$field.load()?,)* $($($optional: self.$optional.load()?,)+)? })
            }
        }
    )+};
}

/// A stored value that is left out while it is empty.
pub(super) trait Emptiable: Default {
    /// Whether the value is left out.
    fn is_empty(&self) -> bool;
}

impl<T> Emptiable for Option<T> {
    fn is_empty(&self) -> bool {
        self.is_none()
    }
}

impl<T> Emptiable for Vec<T> {
    fn is_empty(&self) -> bool {
        Vec::is_empty(self)
    }
}

impl<T> Emptiable for BTreeMap<String, T> {
    fn is_empty(&self) -> bool {
        BTreeMap::is_empty(self)
    }
}

impl Emptiable for String {
    fn is_empty(&self) -> bool {
        String::is_empty(self)
    }
}

/// A struct of the model that is stored only if it differs from its default.
#[derive(Serialize, Deserialize)]
#[serde(transparent)]
pub(super) struct UnlessDefault<S>(Option<S>);

impl<S> Default for UnlessDefault<S> {
    fn default() -> Self {
        Self(None)
    }
}

impl<S> Emptiable for UnlessDefault<S> {
    fn is_empty(&self) -> bool {
        self.0.is_none()
    }
}

impl<M: Default + PartialEq, S: StoredAs<M>> StoredAs<M> for UnlessDefault<S> {
    fn store(value: &M) -> Self {
        Self((!is_default(value)).then(|| S::store(value)))
    }

    fn load(self) -> Loaded<M> {
        self.0.map_or(Ok(M::default()), S::load)
    }
}

pub(super) use {stored_as, stored_enums, stored_names, stored_structs, stored_unchanged};
