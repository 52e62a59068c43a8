//! The processes of a distributed job: how they meet, notice a loss, and move bytes over MPI.
//!
//! Each keeps one TCP connection to a *hub*, which introduces them and reports losses. It is the scheduler of a job
//! launched by the `DMLC_*` convention, and a thread of rank 0 under `mpirun`.

#![deny(unsafe_code)]

mod hub;
mod join;
mod link;
mod member;
#[expect(unsafe_code, reason = "it calls MPI")]
mod mpi;
mod node;
mod pmi;
mod post;
mod secret;
pub mod settings;
mod thread;

pub use hub::run_scheduler;
pub use join::{Cluster, join};
pub use link::{decode, encode};
pub use member::{Member, News};
pub use mpi::{Group, Request, find_mpi, is_from_mpi, remove_shared_memory};
pub use node::{Layout, Node, Role};
pub use post::{Letter, Post};
pub use secret::{Seal, Signature};
pub use thread::spawn;
