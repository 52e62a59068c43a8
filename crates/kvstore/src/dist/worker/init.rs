//! Giving keys their first values, and their places.

use std::sync::{Arc, Mutex};

use mxrs_core::{Bytes, Result, StorageType, ensure, lock};
use mxrs_engine::Var;
use mxrs_runtime::{Access, NDArray};

use super::{Entry, Worker, form_of};
use crate::dist::codec::{decode, encode};
use crate::dist::courier::{AtServer, Work};
use crate::dist::message::{Action, Form, Terms, Type, Value};
use crate::entries::{Entries, Key, check_kind, copy_of, type_of, unrecorded};

impl Worker {
    /// Worker 0's values count. It returns when every worker has called it with the same keys and types.
    pub fn init(&self, entries: &Entries) -> Result<()> {
        self.job.check()?;
        let (mut values, keys) = (Vec::<Value>::new(), lock(&self.keys));
        for (key, array) in entries {
            check_kind(key, keys.entries.keys().next().or(Some(&entries[0].0)))?;
            ensure!(!keys.entries.contains_key(key), "{key} is already initialised");
            ensure!(values.iter().all(|value| value.key != *key), "a key can be initialised only once");
            ensure!(
                array.storage_type() != StorageType::Csr,
                "{key}: a value must be dense or row_sparse, not csr"
            );
            values.push(Value { key: key.clone(), ty: Type::of(type_of(key, array)?), form: form_of(array) });
        }
        drop(keys);
        for (key, array) in entries {
            // The others are told, or they would take this worker's next call for this one.
            array.wait_to_read().inspect_err(|_| drop(self.meet(Terms::Failed(key.clone()))))?;
        }
        self.meet(Terms::Init(values))?;
        unrecorded(|| entries.iter().try_for_each(|(key, array)| self.init_one(key, array)))?;
        if self.holders.is_empty() { Ok(()) } else { self.meet(Terms::Barrier) }
    }

    fn init_one(&self, key: &Key, array: &Arc<NDArray>) -> Result<()> {
        let (ty, form, is_source) = (type_of(key, array)?.clone(), form_of(array), self.rank() == 0);
        let mut keys = lock(&self.keys);
        // As in MXNet, a server knows a name by its position.
        let number = if let Key::Number(number) = key { *number } else { keys.entries.len() as i32 };
        let server =
            self.holders.clone().min_by_key(|server| keys.loads.get(server).copied().unwrap_or_default());
        server.into_iter().for_each(|server| *keys.loads.entry(server).or_default() += ty.bytes() + 1);
        let entry = Arc::new(Entry {
            key: key.clone(),
            ty,
            home: server.map(|server| AtServer { server, number }),
            is_remote: server.is_some() && (self.is_asynchronous || form == Form::Rows),
            order: if self.is_asynchronous { Var::ordering_only("a key") } else { Var::of(key.clone()) },
            offers: 0.into(),
            pushes: Mutex::default(),
            outcomes: Mutex::default(),
        });
        keys.entries.insert(key.clone(), entry.clone());
        drop(keys);

        if let Some(server) = server.filter(|_| is_source) {
            self.ask_now(server, Action::Init { value: entry.value(form), number }, Some(encode(array)?))?;
        }
        if entry.is_remote {
            return Ok(());
        }
        let terms = Terms::Broadcast(key.clone());
        let copy = if form == Form::Rows {
            let own = if is_source { encode(array) } else { Bytes::allocate(0) }?;
            decode(&self.share(&entry, terms, own)?[0], &entry.ty, form)?.on(array.describe()?.1)?
        } else {
            let copy = copy_of(key, array)?;
            let lent = (entry.uses("initialisation"), &[(copy.clone(), Access::Update)][..]);
            self.offer(&entry, lent, (terms, false), |mut memory| Work::Broadcast(memory.remove(0)))?;
            copy
        };
        self.copies.put(key, copy);
        Ok(())
    }
}
