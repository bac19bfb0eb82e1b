//! Share series: each quota node's share over time, without a replay of the log.
//!
//! A chunk's series is cut into *blocks* of some hundred events. For each quota node, a block holds the *deltas* of the few
//! things that its share depends on, and a *summary* with its lowest and highest share. A query plays only the blocks that
//! hold one of its points, and takes the summaries of the others. So its cost follows its points, not its span.
//!
//! | file | job |
//! | --- | --- |
//! | `deltas` | the stored types |
//! | `block` | records the deltas of one block from entries and states |
//! | `node` | plays one node's deltas, and computes its share |
//! | `recording` | cuts a chunk's series into blocks, and summarises and encodes them |
//! | `playback` | picks the blocks that a query needs, and plays them |

mod block;
mod deltas;
mod node;
mod playback;
mod recording;

pub use node::{FlavorResourceSeries, QuotaNodeSeries};
pub use playback::SeriesSpan;
pub(super) use playback::{Playback, PlaybackInput, SeriesQuery};
pub(super) use recording::ChunkSeries;
