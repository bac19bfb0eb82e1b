//! The objects at one moment, and the whole state.

use super::{pools::pool_view, quota::QuotaNodeViews, workloads::workload_view};
use crate::{
    api::{Manifest, ObjectsQuery, Page, StateView, When},
    model::{Kind, ObjectKey},
    review::{
        error::{Result, ReviewError},
        paging::{last_key, list_point, page},
        reader::Review,
    },
};

/// Everything about one moment: objects, quota nodes, pools and live workloads.
pub fn state(review: &Review<'_>, at: Option<&When>) -> Result<StateView> {
    let moment = review.moment(at)?;
    let state = &*moment.state;
    let views = QuotaNodeViews::new(state);
    let visible = state.workloads().iter().filter(|workload| review.visibility.sees(workload.key()));
    Ok(StateView {
        seq: state.seq(),
        time: moment.time,
        objects: state.objects().iter().cloned().map(Manifest).collect(),
        usage: state.nodes().map(|node| views.of(node)).collect(),
        pools: state.pools().keys().filter_map(|name| pool_view(state, name)).collect(),
        workloads: visible.map(|workload| workload_view(state, workload)).collect(),
        gaps: review.gaps(moment.time, moment.time)?,
    })
}

/// One page of the objects, by kind and name.
pub fn objects(review: &Review<'_>, query: &ObjectsQuery) -> Result<Page<Manifest>> {
    let kind = query.kind.as_deref().map(Kind::from_typed).transpose();
    let kind = kind.map_err(|invalid| ReviewError::invalid("kind", invalid))?;
    let point = list_point(review, query.at.as_ref(), query.next.as_ref())?;
    let last_listed = last_key::<ObjectKey>(query.next.as_ref())?;
    let state = review.reader.state_at(point.seq)?;
    let listed = state
        .objects()
        .iter()
        .filter(|object| kind.is_none_or(|kind| kind == object.key.kind) && Some(&object.key) > last_listed.as_ref());
    page(point, query.limit, listed.map(|object| Ok((&object.key, Manifest(object.clone())))))
}

/// One object at one moment.
pub fn object(review: &Review<'_>, key: &ObjectKey, at: Option<&When>) -> Result<Manifest> {
    let object = review.moment(at)?.state.objects().get(key).cloned();
    let when = if at.is_some() { " at that time" } else { "" };
    object.map(Manifest).ok_or_else(|| ReviewError::NotFound(format!("there is no {key}{when}")))
}
