//! Sums of resource amounts.

use crate::model::{Figure, ResourceName};

/// A sum of amounts. It is wide enough that adding and removing requests is always exact.
pub type WideAmount = i128;

/// Stands for a quota or a limit without bound: no sum of requests comes near it.
pub const UNLIMITED: WideAmount = 1 << 100;

/// The nearest float to an amount.
pub fn to_float(amount: WideAmount) -> f64 {
    // The narrow conversion is one instruction, and the wide one a library call.
    match i64::try_from(amount) {
        Ok(narrow) => narrow as f64,
        Err(_) => wide_to_float(amount),
    }
}

/// Inlined, this would be merged with the narrow conversion, which would then be a library call too.
#[cold]
#[inline(never)]
fn wide_to_float(amount: WideAmount) -> f64 {
    amount as f64
}

/// An amount in the resource's natural unit, such as cores. An unlimited amount is infinite.
pub fn figure(resource: &ResourceName, amount: WideAmount) -> Figure {
    resource.to_figure(if amount > UNLIMITED / 2 { f64::INFINITY } else { to_float(amount) })
}
