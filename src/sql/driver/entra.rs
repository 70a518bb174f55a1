//! Access tokens from Microsoft Entra ID. `azure_identity` keeps each until five minutes before it expires.

use std::sync::Arc;
use std::time::Duration;

use azure_core::credentials::{Secret, TokenCredential};
use azure_core::error::{Error, ErrorKind};
use azure_core::http::{ClientOptions, RetryOptions};
use azure_identity::{
    ClientAssertionCredentialOptions, ClientSecretCredential, ClientSecretCredentialOptions, ManagedIdentityCredential,
    ManagedIdentityCredentialOptions, UserAssignedId, WorkloadIdentityCredential, WorkloadIdentityCredentialOptions,
};
use secrecy::ExposeSecret;

use super::login::Login;
use crate::flow::Cause;
use crate::sql::{Blame, SqlError};

const TIMEOUT: Duration = Duration::from_secs(15);

/// The public cloud comes first, and also serves a server that goes by another name.
const AUDIENCES: &[&str] = &["database.windows.net", "database.usgovcloudapi.net", "database.chinacloudapi.cn"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Identity {
    ServicePrincipal,
    Workload,
    Managed,
}

pub(super) type Credential = Arc<dyn TokenCredential>;

/// Reads the environment and the workload's token file, and asks nothing of the provider yet.
pub(super) fn credential(identity: Identity, login: &Login) -> Result<Credential, SqlError> {
    build(identity, login).map_err(|error| {
        SqlError::new(Blame::Setup, Cause::Login, format!("the Entra ID login is not set up: {}", causes(&error)))
    })
}

fn build(identity: Identity, login: &Login) -> Result<Credential, Error> {
    // Our caller backs off, and shows the cause meanwhile.
    let client_options = ClientOptions { retry: RetryOptions::none(), ..Default::default() };
    let (client_id, tenant_id) = (login.user.clone(), login.tenant.clone());
    Ok(match identity {
        Identity::ServicePrincipal => {
            let tenant_id = tenant_id.or_else(|| std::env::var("AZURE_TENANT_ID").ok()).ok_or_else(|| {
                Error::with_message(
                    ErrorKind::Credential,
                    "add `Tenant Id` to database.connection, or set AZURE_TENANT_ID",
                )
            })?;
            let secret = Secret::new(login.password.as_ref().map_or("", ExposeSecret::expose_secret).to_owned());
            let options = ClientSecretCredentialOptions { client_options };
            ClientSecretCredential::new(&tenant_id, client_id.unwrap_or_default(), secret, Some(options))?
        }
        Identity::Workload => WorkloadIdentityCredential::new(Some(WorkloadIdentityCredentialOptions {
            credential_options: ClientAssertionCredentialOptions { client_options },
            client_id,
            tenant_id,
            token_file_path: None,
        }))?,
        Identity::Managed => ManagedIdentityCredential::new(Some(ManagedIdentityCredentialOptions {
            user_assigned_id: client_id.map(UserAssignedId::ClientId),
            client_options,
        }))?,
    })
}

pub(super) async fn token(credential: &Credential, host: &str) -> Result<Secret, SqlError> {
    let unreachable =
        |why: &str| SqlError::new(Blame::Server, Cause::Login, format!("Entra ID gives no token for now: {why}"));
    match tokio::time::timeout(TIMEOUT, credential.get_token(&[&scope(host)], None)).await {
        Ok(Ok(access)) => Ok(access.token),
        Ok(Err(error)) if is_refusal(&error) => {
            let remedy = "Check the identity that database.connection names, its tenant and its secret";
            Err(SqlError::new(
                Blame::Setup,
                Cause::Login,
                format!("Entra ID gives no token: {}. {remedy}", causes(&error)),
            ))
        }
        Ok(Err(error)) => Err(unreachable(&causes(&error))),
        Err(_) => Err(unreachable(&format!("it did not answer in {TIMEOUT:?}"))),
    }
}

fn scope(host: &str) -> String {
    let host = host.to_lowercase();
    format!("https://{}/.default", AUDIENCES.iter().find(|audience| host.ends_with(*audience)).unwrap_or(&AUDIENCES[0]))
}

fn is_refusal(error: &Error) -> bool {
    const PASSING: &str = "AADSTS90033";
    match chain(error).find_map(|cause| cause.downcast_ref::<Error>()?.http_status()) {
        Some(status) => matches!(u16::from(status), 400 | 401 | 403),
        // The library cannot parse a description that has a line break, and then keeps its text but not the status.
        None => {
            let text = causes(error);
            (text.contains("AADSTS") && !text.contains(PASSING)) || text.contains("certificate verify failed")
        }
    }
}

fn chain(error: &Error) -> impl Iterator<Item = &(dyn std::error::Error + 'static)> {
    std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source())
}

/// On one line, without what an outer error repeats of an inner one.
fn causes(error: &Error) -> String {
    let mut lines: Vec<String> = Vec::new();
    for cause in chain(error).map(|cause| cause.to_string()) {
        let line = cause.lines().next().unwrap_or_default().trim_end_matches('.');
        if !lines.iter().any(|outer| outer.contains(line)) {
            lines.push(line.into());
        }
    }
    lines.join(": ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_is_for_the_cloud_that_the_server_is_in() {
        assert_eq!(scope("shop.Database.USGovCloudApi.net"), "https://database.usgovcloudapi.net/.default");
        assert_eq!(scope("db.internal"), "https://database.windows.net/.default");
    }
}
