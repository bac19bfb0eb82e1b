//! Reads the bodies of the calls that change a workload.

use crate::{
    api::{BoostRequest, CommandRequest, FinishRequest, PatchRequest, Precondition, RequeueRequest, ResizeRequest},
    http::{extract::or_empty_map, problem::ApiResult},
    model::{
        CommandReport, Millis, Outcome,
        parse::{Field, Fields, MAX_POD_SETS, read_one},
    },
};

const MAX_BOOST: Millis = Millis::DAY.times(30);
const MAX_REASON_CHARS: usize = 1000;
const MAX_NAME_CHARS: usize = 255;
const MAX_DEVICES: usize = 256;

pub(super) fn read_optional_body<T>(text: &str, read: fn(&mut Fields<'_, '_>) -> T) -> ApiResult<T> {
    Ok(read_one(or_empty_map(text), |root| root.fields(|fields| Some(read(fields))))?.value)
}

pub(super) fn read_precondition(fields: &mut Fields<'_, '_>) -> Precondition {
    Precondition {
        uid: fields.get("uid").and_then(|field| field.uid()),
        attempt: fields.get("attempt").and_then(|field| field.integer(0, u32::MAX)),
    }
}

pub(super) fn read_patch_request(fields: &mut Fields<'_, '_>) -> PatchRequest {
    PatchRequest {
        precondition: read_precondition(fields),
        priority: fields.get("priority").and_then(|field| field.int32()),
        active: fields.get("active").and_then(|field| field.boolean()),
    }
}

pub(super) fn read_resize_request(fields: &mut Fields<'_, '_>) -> ResizeRequest {
    let counts = fields.require("counts").map(|field| field.map(MAX_POD_SETS, |_, count| count.integer(0, u32::MAX)));
    ResizeRequest { precondition: read_precondition(fields), counts: counts.unwrap_or_default() }
}

pub(super) fn read_boost_request(fields: &mut Fields<'_, '_>) -> Option<BoostRequest> {
    let duration = fields.require("duration").and_then(|field| match field.parse()? {
        duration if duration > MAX_BOOST => field.refuse(format_args!("a boost lasts at most {MAX_BOOST}")),
        duration => Some(duration),
    });
    let reason = fields.require("reason").and_then(|field| read_line(&field, MAX_REASON_CHARS));
    Some(BoostRequest { precondition: read_precondition(fields), duration: duration?, reason: reason? })
}

pub(super) fn read_requeue_request(fields: &mut Fields<'_, '_>) -> RequeueRequest {
    let hold = fields.get("hold").and_then(|field| read_line(&field, MAX_REASON_CHARS));
    RequeueRequest { precondition: read_precondition(fields), hold }
}

pub(super) fn read_command_request(fields: &mut Fields<'_, '_>) -> Option<CommandRequest> {
    let [host, program] =
        ["host", "program"].map(|key| fields.require(key).and_then(|field| read_line(&field, MAX_NAME_CHARS)));
    let devices = fields.list("devices", MAX_DEVICES, |item| read_line(&item, MAX_NAME_CHARS));
    let exit_status = fields.get("exitStatus").and_then(|field| field.integer(0, u8::MAX));
    let ended_at = fields.parse("endedAt");
    let precondition = read_precondition(fields);
    let command = CommandReport { host: host?, devices, program: program?, exit_status, ended_at };
    Some(CommandRequest { precondition, command })
}

fn read_line(field: &Field<'_>, max_chars: usize) -> Option<String> {
    match field.text()?.trim() {
        line if (1..=max_chars).contains(&line.chars().count()) && !line.contains(char::is_control) => {
            Some(line.into())
        }
        _ => field.refuse(format_args!("write this in one line of 1 to {max_chars} characters")),
    }
}

pub(super) fn read_finish_request(fields: &mut Fields<'_, '_>) -> FinishRequest {
    FinishRequest {
        precondition: read_precondition(fields),
        outcome: fields.get("outcome").and_then(|field| read_outcome(&field)),
    }
}

fn read_outcome(field: &Field<'_>) -> Option<Outcome> {
    match field.parse()? {
        Outcome::LeaseExpired => {
            field.refuse("only the daemon ends a lease; use Succeeded, Failed, Cancelled or Deleted")
        }
        Outcome::TimedOut => {
            field.refuse("only the daemon times a workload out; use Succeeded, Failed, Cancelled or Deleted")
        }
        outcome => Some(outcome),
    }
}
