//! Slurm's accounts with their parents and shares, from `sacctmgr dump` or `sshare --parsable2`.

use std::{
    collections::{BTreeMap, BTreeSet},
    str::FromStr,
    sync::Arc,
};

use super::{
    job_names,
    trace::{CAPACITY_COHORT, QueueNames},
};
use crate::model::{
    CohortName, CohortSpec, Invalid, Kind, Object, ObjectKey, PriorityClassSpec, Quantity, QueueName, QueueSpec, Spec,
    Weighting, quoted,
};

/// The account at the top of every cluster.
const ROOT: &str = "root";
/// How Slurm stores `Fairshare=parent`, and how some versions print it.
const PARENTS_SHARES: &str = "2147483647";
const HOW_TO_SAVE: &str = "save them with `sacctmgr dump CLUSTER file=FILE` or `sshare --all --parsable2`";

/// One `--qos-priority QOS=PRIORITY`.
#[derive(Debug, Clone)]
pub struct QosPriority {
    name: String,
    priority: i32,
}

impl FromStr for QosPriority {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let read = |(name, priority): (&str, &str)| {
            Some(Self { name: name.trim().into(), priority: priority.trim().parse().ok()? })
        };
        let malformed = || Invalid(format!("{} is not QOS=PRIORITY; write it like urgent=100", quoted(text)));
        text.split_once('=').and_then(read).ok_or_else(malformed)
    }
}

impl QosPriority {
    /// The WorkloadPriorityClass of the jobs that have this quality of service.
    pub fn object(&self) -> Object {
        let spec = Arc::new(PriorityClassSpec { value: self.priority, description: String::new() });
        let name = job_names::priority_class(&self.name).as_str().into();
        Object { key: ObjectKey { kind: Kind::WorkloadPriorityClass, name }, spec: Spec::WorkloadPriorityClass(spec) }
    }
}

/// The accounts of one cluster, by their names in lower case.
#[derive(Debug, Default)]
pub struct AccountTree {
    accounts: BTreeMap<String, Account>,
    qos_priorities: Vec<QosPriority>,
}

#[derive(Debug, Default)]
struct Account {
    /// `None` for the root. A parent is listed before its children, so there is no cycle.
    parent: Option<String>,
    /// `None` if the account has no shares of its own, and its children count as its parent's.
    shares: Option<Quantity>,
    /// The shares of each user that has any.
    users: BTreeMap<String, Quantity>,
}

impl AccountTree {
    /// Reads either form.
    pub fn read(text: &str) -> Result<Self, Invalid> {
        let mut tree = Self::default();
        tree.accounts.insert(ROOT.into(), Account::default());
        let mut lines =
            (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty() && !line.trim_start().starts_with('#'));
        let at = |number: u64| move |Invalid(cause)| Invalid(format!("line {number}: {cause}"));
        if let Some(columns) = lines.clone().find_map(|(_, line)| ShareColumns::find(line)) {
            lines.find(|(_, line)| ShareColumns::find(line).is_some());
            let mut ancestors = Vec::new();
            for (number, line) in lines {
                tree.read_share_row(line, &columns, &mut ancestors).map_err(at(number))?;
            }
        } else {
            let mut parent = None;
            for (number, line) in lines {
                tree.read_dump_line(line.trim(), &mut parent).map_err(at(number))?;
            }
        }
        if tree.accounts.len() == 1 {
            return Err(Invalid(format!("it lists no account; {HOW_TO_SAVE}")));
        }
        Ok(tree)
    }

    /// Reads a line such as `Account - 'physics':Description='a: b':Fairshare=3`. `parent` is the last `Parent` line's.
    fn read_dump_line(&mut self, line: &str, parent: &mut Option<String>) -> Result<(), Invalid> {
        let unknown = || Invalid(format!("{} does not list an account; {HOW_TO_SAVE}", quoted(line)));
        let (kind, rest) = line.split_once('-').ok_or_else(unknown)?;
        let mut open_quote = None;
        let mut parts = rest.split(|c| {
            match open_quote {
                Some(quote) if quote == c => open_quote = None,
                None if c == '\'' || c == '"' => open_quote = Some(c),
                _ => {}
            }
            c == ':' && open_quote.is_none()
        });
        let name = unquoted(parts.next().unwrap_or_default());
        let options: Vec<(&str, &str)> = parts.filter_map(|part| part.split_once('=')).collect();
        let option =
            |key: &str| Some(unquoted(options.iter().find(|(own, _)| own.trim().eq_ignore_ascii_case(key))?.1));
        let present = parent.as_deref().unwrap_or(ROOT);
        match kind.trim().to_lowercase().as_str() {
            "cluster" if parent.is_some() => return Err(Invalid("a second cluster begins here; give one".into())),
            "cluster" => {}
            "parent" => *parent = Some(self.listed(name)?),
            "account" => self.add_account(name, present, option("Fairshare"))?,
            "user" => self.add_user(name, present, option("Fairshare"))?,
            "qos" => {
                let priority =
                    option("Priority").map(|text| text.parse::<u32>().map_err(|_| not_a_number("priority", text)));
                if let Some(priority) = priority.transpose()? {
                    self.qos_priorities
                        .push(QosPriority { name: name.into(), priority: priority.try_into().unwrap_or(i32::MAX) });
                }
            }
            _ => return Err(unknown()),
        }
        Ok(())
    }

    /// Reads a row of `sshare`, which indents each account by its depth. `ancestors` are the accounts above the last row.
    fn read_share_row(
        &mut self,
        line: &str,
        columns: &ShareColumns,
        ancestors: &mut Vec<(usize, String)>,
    ) -> Result<(), Invalid> {
        let cells: Vec<&str> = line.split('|').collect();
        let (Some(indented), Some(shares)) = (cells.get(columns.account), cells.get(columns.shares)) else {
            return Err(Invalid("it has fewer cells than the header".into()));
        };
        let (name, shares) = (indented.trim(), Some(shares.trim()).filter(|shares| !shares.is_empty()));
        if let Some(user) = columns.user.and_then(|column| cells.get(column)).filter(|user| !user.trim().is_empty()) {
            return self.add_user(user.trim(), &self.listed(name)?, shares);
        }
        let depth = indented.len() - indented.trim_start().len();
        ancestors.retain(|(above, _)| *above < depth);
        self.add_account(name, ancestors.last().map_or(ROOT, |(_, parent)| parent), shares)?;
        ancestors.push((depth, name.to_lowercase()));
        Ok(())
    }

    fn listed(&self, account: &str) -> Result<String, Invalid> {
        let unlisted = || Invalid(format!("no earlier line lists the account {}", quoted(account)));
        Some(account.to_lowercase()).filter(|name| self.accounts.contains_key(name)).ok_or_else(unlisted)
    }

    fn add_account(&mut self, name: &str, parent: &str, shares: Option<&str>) -> Result<(), Invalid> {
        let account = Account { parent: Some(parent.into()), shares: read_shares(shares)?, users: BTreeMap::new() };
        if !name.eq_ignore_ascii_case(ROOT) && self.accounts.insert(name.to_lowercase(), account).is_some() {
            return Err(Invalid(format!("the account {} is listed twice; give one cluster", quoted(name))));
        }
        Ok(())
    }

    /// A user has a line for each partition, and the first counts.
    fn add_user(&mut self, name: &str, account: &str, shares: Option<&str>) -> Result<(), Invalid> {
        if let (Some(account), Some(shares)) = (self.accounts.get_mut(account), read_shares(shares)?) {
            account.users.entry(name.into()).or_insert(shares);
        }
        Ok(())
    }

    /// A ClusterQueue without quota for each account, in a Cohort of its name if it has accounts below it. Users with
    /// other shares than 1 get their LocalQueues, and qualities of service their classes.
    pub fn objects(&self, queue_names: &mut QueueNames) -> Result<Vec<Object>, Invalid> {
        let names = queue_names.assign(&self.accounts.keys().cloned().collect(), &mut Vec::new());
        let parents: BTreeSet<&str> =
            self.accounts.values().filter_map(|account| self.sharing_parent(account)).collect();
        let name_of = |name: &str| {
            names.get(name).ok_or_else(|| Invalid(format!("the account {} has no letter or digit", quoted(name))))
        };
        let cohort = |name: Option<&str>| {
            Ok::<_, Invalid>(CohortName::trusted(
                name.map(name_of).transpose()?.map_or(CAPACITY_COHORT, QueueName::as_str),
            ))
        };
        let mut objects: Vec<Object> = self.qos_priorities.iter().map(QosPriority::object).collect();
        for (name, account) in &self.accounts {
            let queue = name_of(name)?;
            let key = |kind| ObjectKey { kind, name: queue.as_str().into() };
            let (mut parent, mut shares) = (self.sharing_parent(account), account.shares);
            if parents.contains(name.as_str()) {
                if queue.as_str() == CAPACITY_COHORT {
                    return Err(Invalid(format!(
                        "the account {queue} has the name of the cohort that holds the capacity"
                    )));
                }
                let fair_sharing = Weighting { weight: shares.take().unwrap_or(Quantity::ONE) };
                let spec = CohortSpec { parent_name: Some(cohort(parent)?), fair_sharing, ..CohortSpec::default() };
                objects.push(Object { key: key(Kind::Cohort), spec: Spec::Cohort(Arc::new(spec)) });
                parent = Some(name);
            }
            // An account's own users compete with the accounts below it, each with their shares.
            let of_users = account.users.values().copied().reduce(Quantity::plus);
            let fair_sharing = Weighting { weight: shares.or(of_users).unwrap_or(Quantity::ONE) };
            let spec = QueueSpec { cohort_name: Some(cohort(parent)?), fair_sharing, ..QueueSpec::default() };
            objects.push(Object { key: key(Kind::ClusterQueue), spec: Spec::ClusterQueue(Arc::new(spec)) });
            for (user, weight) in account.users.iter().filter(|(_, weight)| **weight != Quantity::ONE) {
                let key = job_names::local_queue(queue, Some(user));
                objects.push(job_names::local_queue_object(&key, queue, Weighting { weight: *weight }));
            }
        }
        Ok(objects)
    }

    /// The nearest account above that has shares of its own, or `None` if that is the root.
    fn sharing_parent<'a>(&'a self, mut account: &'a Account) -> Option<&'a str> {
        loop {
            let name = account.parent.as_deref()?;
            account = self.accounts.get(name)?;
            if account.shares.is_some() {
                return Some(name);
            }
        }
    }
}

/// Where the cells of `sshare`'s rows are.
struct ShareColumns {
    account: usize,
    user: Option<usize>,
    shares: usize,
}

impl ShareColumns {
    fn find(header: &str) -> Option<Self> {
        let find = |name: &str| header.split('|').position(|cell| cell.replace(' ', "").eq_ignore_ascii_case(name));
        Some(Self { account: find("Account")?, user: find("User"), shares: find("RawShares")? })
    }
}

/// `None` for `parent`. Slurm's default is 1.
fn read_shares(text: Option<&str>) -> Result<Option<Quantity>, Invalid> {
    match text {
        None => Ok(Some(Quantity::ONE)),
        Some(text) if text.eq_ignore_ascii_case("parent") || text == PARENTS_SHARES => Ok(None),
        Some(text) if text.parse::<u32>().is_ok() => text.parse().map(Some),
        Some(text) => Err(not_a_number("number of shares", text)),
    }
}

fn not_a_number(what: &str, text: &str) -> Invalid {
    Invalid(format!("the {what} {} is not a whole number", quoted(text)))
}

fn unquoted(text: &str) -> &str {
    text.trim().trim_matches(['\'', '"'])
}
