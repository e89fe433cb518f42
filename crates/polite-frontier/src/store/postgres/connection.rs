//! One connection to the database, made again when it breaks, and what its errors mean.

use std::collections::HashMap;
use std::error::Error as _;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::task::AbortHandle;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{FromSqlOwned, ToSql};
use tokio_postgres::{Client, Row, Statement};

use super::target::Target;
use crate::error::{Error, ErrorKind, Result};

/// A call that takes longer than this is taken for a dead connection.
const LONGEST_CALL: Duration = Duration::from_mins(2);

struct Session {
    client: Client,
    statements: parking_lot::Mutex<HashMap<&'static str, Statement>>,
    connection: AbortHandle,
}

pub(super) struct Connection {
    target: Arc<Target>,
    session: Mutex<Option<Arc<Session>>>,
    /// Opens a transaction that lasts as long as the connection. Such a connection is not made again.
    begin: Option<&'static str>,
}

/// Column number `index` of a row.
pub(super) fn column<T: FromSqlOwned>(row: &Row, index: usize) -> Result<T> {
    row.try_get(index).map_err(|cause| {
        Error::new(ErrorKind::Damaged, format_args!("the crawl's tables were altered: {cause}"))
    })
}

impl Connection {
    pub(super) fn new(target: &Arc<Target>, begin: Option<&'static str>) -> Self {
        Self { target: target.clone(), session: Mutex::default(), begin }
    }

    pub(super) fn target(&self) -> &Arc<Target> {
        &self.target
    }

    fn explain(&self, error: tokio_postgres::Error) -> Error {
        let is_passing = match error.code().map(SqlState::code) {
            // Connection trouble, a conflict, a shutdown, a full house, or a standby after a failover.
            Some(code) => ["08", "40", "57", "53300", "25006"].iter().any(|class| code.starts_with(class)),
            None => {
                let cause = error.source().and_then(|cause| cause.downcast_ref::<io::Error>());
                error.is_closed() || cause.is_some_and(|cause| cause.kind() != io::ErrorKind::InvalidData)
            }
        };
        let cause = match (error.as_db_error(), error.source()) {
            (Some(error), _) => error.message().to_owned(),
            (None, Some(cause)) => format!("{error}: {cause}"),
            (None, None) => error.to_string(),
        };
        if is_passing {
            return self.unavailable(&cause).caused_by(error);
        }
        Error::new(ErrorKind::Storage, format_args!("{} cannot be used: {cause}", self.target))
            .caused_by(error)
    }

    fn unavailable(&self, cause: &str) -> Error {
        Error::new(ErrorKind::Unavailable, format_args!("{} cannot be reached: {cause}", self.target))
    }

    /// Falls back only if the server was reached. If that fails too, the first error says more.
    async fn connect(
        &self,
    ) -> Result<(tokio_postgres::Client, impl Future<Output: Send> + Send + use<>), tokio_postgres::Error>
    {
        let Target { config, fallback, tls, .. } = &*self.target;
        match (config.connect(tls.clone()).await, fallback) {
            (Err(error), Some(fallback))
                if error.as_db_error().is_some() || error.to_string().contains("TLS") =>
            {
                fallback.connect(tls.clone()).await.or(Err(error))
            }
            (connected, _) => connected,
        }
    }

    async fn session(&self) -> Result<Arc<Session>> {
        let mut slot = self.session.lock().await;
        if let Some(session) =
            slot.as_ref().filter(|session| !session.client.is_closed() || self.begin.is_some())
        {
            return Ok(session.clone());
        }
        let connect = async {
            let (client, connection) = self.connect().await?;
            let connection = tokio::spawn(connection).abort_handle();
            client
                .batch_execute(&format!("SET search_path = {}; SET jit = off", self.target.schema()))
                .await?;
            client.batch_execute(self.begin.unwrap_or_default()).await?;
            Ok(Session { client, statements: Default::default(), connection })
        };
        let session = tokio::time::timeout(LONGEST_CALL, connect)
            .await
            .map_err(|_| self.unavailable("it does not answer"))?;
        Ok(slot.insert(Arc::new(session.map_err(|error| self.explain(error))?)).clone())
    }

    pub(super) async fn query(
        &self,
        sql: &'static str,
        parameters: &[&(dyn ToSql + Sync)],
    ) -> Result<Vec<Row>> {
        let session = self.session().await?;
        let call = async {
            let known = session.statements.lock().get(sql).cloned();
            let statement = match known {
                Some(statement) => statement,
                None => session.client.prepare(sql).await?,
            };
            session.statements.lock().insert(sql, statement.clone());
            session.client.query(&statement, parameters).await
        };
        let Ok(rows) = tokio::time::timeout(LONGEST_CALL, call).await else {
            session.connection.abort();
            return Err(self.unavailable("it does not answer"));
        };
        rows.map_err(|error| {
            let error = self.explain(error);
            if error.kind() == ErrorKind::Unavailable {
                session.connection.abort();
            }
            error
        })
    }

    pub(super) async fn row(&self, sql: &'static str, parameters: &[&(dyn ToSql + Sync)]) -> Result<Row> {
        let gone =
            || Error::new(ErrorKind::Damaged, format_args!("the tables of {} were altered", self.target));
        self.query(sql, parameters).await?.pop().ok_or_else(gone)
    }

    pub(super) async fn value<T: FromSqlOwned>(
        &self,
        sql: &'static str,
        parameters: &[&(dyn ToSql + Sync)],
    ) -> Result<T> {
        column(&self.row(sql, parameters).await?, 0)
    }

    pub(super) async fn run_script(&self, script: &str) -> Result<()> {
        self.session().await?.client.batch_execute(script).await.map_err(|error| self.explain(error))
    }

    /// Runs a script that starts by creating the schema, as one transaction. Losing a race to do so is fine.
    pub(super) async fn create_schema(&self, script: &str) -> Result<()> {
        match self.session().await?.client.batch_execute(script).await {
            Err(error)
                if !matches!(
                    error.code(),
                    Some(&SqlState::DUPLICATE_SCHEMA | &SqlState::UNIQUE_VIOLATION)
                ) =>
            {
                Err(self.explain(error))
            }
            _ => Ok(()),
        }
    }
}
