//! `fairlog init`: sets a lab up from its short file, or brings it up to date with that.

mod folder;
mod lab;

use std::{collections::BTreeSet, fs, path::PathBuf};

use anyhow::{Context, Result, bail};
use clap::Args;
use folder::{LabFolder, write_file};
use lab::Lab;

use crate::{
    api::{ApplyQuery, ChangeKind, DeleteQuery, Manifest, ObjectsQuery, TokenRequest, WorkloadView, WorkloadsQuery},
    cli::{
        connection::{read_login, write_login},
        files,
        machine::HOST_LABELS,
        output::{say, yaml},
        text,
    },
    client::Client,
    daemon::token::Token,
    model::{
        Kind, Millis, Object, Objects, Role, Spec, TokenGrant, TokenName,
        parse::{MAX_TEXT_BYTES, read_manifests, read_one},
    },
    render::words::{count, listed},
};

/// Long enough for a job to save a large checkpoint.
const MAX_GRACE_PERIOD: Millis = Millis::MINUTE.times(15);
const MANIFESTS_HEADER: &str =
    "# `fairlog init` writes this file. Edit the lab's own file, and run that command again.\n";
const MESSAGE: &str = "fairlog init";

/// The arguments of `fairlog init`.
#[derive(Args)]
pub struct InitCommand {
    /// The lab's servers and groups, in YAML
    file: PathBuf,
    /// The folder for the store, the manifests, the certificate and the login files [default: FILE without its extension]
    #[arg(long, value_name = "DIR")]
    dir: Option<PathBuf>,
}

impl InitCommand {
    /// Makes or updates the lab's folder, and says what to do next.
    pub fn run(self) -> Result<()> {
        let text = files::text(&self.file, MAX_TEXT_BYTES)?;
        let lab = files::report_warnings(&self.file, read_one(&text, |root| root.fields(Lab::read)))?;
        let manifests = lab.manifests().iter().map(yaml).collect::<Result<Vec<_>>>()?.join("---\n");
        let objects = read_manifests(&manifests).context("the lab's manifests would be invalid")?.value.into_objects();

        let folder = LabFolder(self.dir.unwrap_or_else(|| self.file.with_extension("")));
        fs::create_dir_all(&folder.0).with_context(|| format!("{}; choose another with --dir", folder.0.display()))?;
        let earlier = folder.admin_login()?;
        let daemon = folder.connect()?;
        let server = lab.daemon.url();
        if let Some(earlier) = earlier.as_ref().filter(|earlier| daemon.was_running() && earlier.server != server) {
            bail!(
                "the daemon runs at {}, and the file now says {server}. To move it, stop it first. Everybody must then \
                 log in again",
                earlier.server
            );
        }
        let changes = update_objects(&daemon.client, &folder, objects)?;
        write_file(&folder.manifests(), &format!("{MANIFESTS_HEADER}{manifests}"))?;
        let has_new_certificate = folder.ensure_certificate(&lab.daemon)?;
        let admin = folder.login_with(&lab.daemon, daemon.admin.clone())?;
        write_login(&folder.login(TokenGrant::ADMIN), &admin)?;
        let has_moved = earlier.as_ref().is_some_and(|earlier| has_new_certificate || earlier.server != admin.server);

        match earlier {
            Some(_) => say(changes)?,
            None => say(format!(
                "The lab is set up in {}, for {}.",
                folder.0.display(),
                count(lab.members().count(), "member")
            ))?,
        }
        update_tokens(&daemon.client, &folder, &lab)?;
        if has_moved {
            say("The daemon's address or its certificate is new, so everybody must log in again with their file.")?;
        }
        if has_moved || !daemon.was_running() {
            let verb = if daemon.was_running() { "Stop the daemon, and start it again" } else { "Start the daemon" };
            say(format!("{verb} on {} with:\n  {}", lab.daemon.host, serve_command(&folder, &lab)?))?;
        }
        Ok(())
    }
}

/// Applies the lab's objects, and deletes those that only an earlier file had. Returns the changes in words.
fn update_objects(client: &Client, folder: &LabFolder, mut objects: Vec<Object>) -> Result<String> {
    let present: Objects =
        client.objects(ObjectsQuery::default())?.parse()?.items.into_iter().map(|Manifest(object)| object).collect();
    for object in &mut objects {
        object.keep_drain_of(&present);
    }
    let wanted: Objects = objects.iter().cloned().collect();
    let earlier = if folder.manifests().exists() { files::manifests(&[folder.manifests()])? } else { Vec::new() };
    let dropped: Vec<Object> = (earlier.into_iter())
        .filter(|object| wanted.get(&object.key).is_none() && present.get(&object.key).is_some())
        .collect();
    // A LocalQueue cannot be pointed at another ClusterQueue, so a member who changes groups gets a new one.
    let has_moved = |object: &&Object| match (&object.spec, present.get(&object.key).map(|present| &present.spec)) {
        (Spec::LocalQueue(new), Some(Spec::LocalQueue(old))) => new.cluster_queue != old.cluster_queue,
        _ => false,
    };
    let deleted: Vec<Object> = objects.iter().filter(has_moved).cloned().chain(dropped).collect();

    refuse_while_in_use(client, &deleted)?;

    let mut changes = Vec::new();
    if !deleted.is_empty() {
        let query = DeleteQuery { message: Some(MESSAGE.into()), ..DeleteQuery::default() };
        changes.push(client.delete_objects(deleted, &query)?.parse()?);
    }
    changes
        .push(client.apply(objects, &ApplyQuery { message: Some(MESSAGE.into()), ..ApplyQuery::default() })?.parse()?);
    for applied in &mut changes {
        applied.objects.retain(|object| object.action != ChangeKind::Unchanged);
        // The fields are those of manifests, which the lab's admin has not written.
        applied.objects.iter_mut().for_each(|object| object.fields.clear());
    }
    changes.retain(|applied| !applied.objects.is_empty());
    let texts: Vec<String> = changes.iter().map(text::changes::applied).collect();
    Ok(if texts.is_empty() { "The servers and the groups are as they were.".into() } else { texts.join("\n") })
}

/// A job of a member or a server that is gone could never start, or never report its end.
fn refuse_while_in_use(client: &Client, deleted: &[Object]) -> Result<()> {
    let is_deleted =
        |kind: Kind, name: &str| deleted.iter().any(|object| object.key.kind == kind && *object.key.name == *name);
    let is_affected = |workload: &&WorkloadView| {
        let selectors = workload.pod_sets.iter().flat_map(|pod_set| pod_set.placement.node_selector.iter());
        let mut hosts = selectors.filter(|(key, _)| HOST_LABELS.contains(&key.as_str()));
        is_deleted(Kind::LocalQueue, &format!("{}/{}", workload.namespace, workload.queue))
            || hosts.any(|(_, host)| is_deleted(Kind::ResourceFlavor, host.as_str()))
    };
    let live = client.workloads(WorkloadsQuery::default())?.parse()?.items;
    let names: Vec<&str> = live.iter().filter(is_affected).map(|workload| workload.workload.as_str()).collect();
    if names.is_empty() {
        return Ok(());
    }
    bail!(
        "nothing is changed, because the file removes a server, or removes or moves a member, that still has jobs. Wait \
         for them to end, or stop them with:\n  fairlog cancel {}",
        names.join(" ")
    )
}

/// Gives each member a token and a login file, and takes them from those who have left.
fn update_tokens(client: &Client, folder: &LabFolder, lab: &Lab) -> Result<()> {
    let existing: BTreeSet<TokenName> =
        client.tokens()?.parse()?.items.into_iter().map(|token| token.grant.name).collect();
    let revoke = |name: &str| existing.get(name).map(|name| client.revoke_token(name)).transpose();
    for name in folder.members_with_logins() {
        if lab.members().all(|member| member.as_str() != name) {
            revoke(&name)?;
            fs::remove_file(folder.login(&name))?;
            say(format!("{name} has left, and that token is revoked."))?;
        }
    }
    let mut new_members = Vec::new();
    for member in lab.members().map(|member| member.as_str()) {
        let path = folder.login(member);
        let kept = if existing.contains(member) && path.exists() { read_login(&path)?.token } else { None };
        let token = match kept {
            Some(token) => token,
            None => {
                revoke(member)?;
                new_members.push(member);
                create_token(client, member)?
            }
        };
        write_login(&path, &folder.login_with(&lab.daemon, token)?)?;
    }
    if new_members.is_empty() {
        return Ok(());
    }
    say(format!(
        "{} has a new login file for {}. Give each only to its owner, who runs `fairlog login FILE`.",
        folder.logins().display(),
        listed(new_members)
    ))
}

fn create_token(client: &Client, member: &str) -> Result<Token> {
    let request = TokenRequest {
        name: member.into(),
        role: Role::Submitter,
        namespaces: vec![member.into()],
        max_priority: None,
        max_grace_period: Some(MAX_GRACE_PERIOD),
    };
    Ok(Token::new(&client.create_token(&request)?.parse()?.token.unwrap_or_default())?)
}

fn serve_command(folder: &LabFolder, lab: &Lab) -> Result<String> {
    let [data, certificate, key] =
        [folder.data(), folder.certificate(), folder.key()].map(|path| path.display().to_string());
    let listen = format!("0.0.0.0:{}", lab.daemon.port);
    Ok(shlex::try_join([
        "fairlog",
        "serve",
        "--data",
        &data,
        "--listen",
        &listen,
        "--tls-cert",
        &certificate,
        "--tls-key",
        &key,
    ])?)
}
