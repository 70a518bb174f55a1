//! Who we are to the server: a SQL login, a Kerberos principal, or an identity in Entra ID.

use secrecy::{ExposeSecret, SecretString};
use tiberius::AuthMethod;
use tokio::sync::OnceCell;

use super::entra::{self, Credential, Identity};
use crate::sql::SqlError;

#[derive(Default)]
pub(super) struct Login {
    /// With Entra ID, the client ID.
    pub user: Option<String>,
    pub password: Option<SecretString>,
    pub tenant: Option<String>,
    pub entra: Option<Identity>,
    pub is_integrated: bool,
    /// All connections share it, and so its token.
    credential: OnceCell<Credential>,
}

impl Login {
    /// Takes a value of `Authentication`, in lower case and without spaces.
    pub fn choose(&mut self, method: &str) -> Result<(), &'static str> {
        self.entra = match method {
            "sqlpassword" | "notspecified" => None,
            "activedirectoryserviceprincipal" => Some(Identity::ServicePrincipal),
            "activedirectoryworkloadidentity" => Some(Identity::Workload),
            "activedirectorymanagedidentity" | "activedirectorymsi" => Some(Identity::Managed),
            _ => {
                return Err("must be Sql Password, Active Directory Service Principal, \
                            Active Directory Workload Identity or Active Directory Managed Identity");
            }
        };
        Ok(())
    }

    pub fn check(&self) -> Result<(), &'static str> {
        let (has_user, has_password) = (self.user.is_some(), self.password.is_some());
        Err(match (self.entra, self.is_integrated) {
            (Some(_), true) => "Authentication and Integrated Security are two ways to log in: keep one",
            (None, true) if !cfg!(feature = "kerberos") => {
                "Integrated Security needs Kerberos, which this binary lacks: build it with `--features kerberos`"
            }
            (None, true) if has_password => "Integrated Security uses a Kerberos ticket or keytab: remove the password",
            (Some(Identity::ServicePrincipal), _) if !has_user || !has_password => {
                "a service principal needs its client ID as User Id, and its secret as the password"
            }
            (Some(Identity::Workload | Identity::Managed), _) if has_password => {
                "a workload or managed identity has no password: remove it"
            }
            _ => return Ok(()),
        })
    }

    pub fn lacks_password(&self) -> bool {
        self.password.is_none() && self.entra.is_none() && !self.is_integrated
    }

    pub async fn method(&self, host: &str) -> Result<AuthMethod, SqlError> {
        #[cfg(feature = "kerberos")]
        if self.is_integrated {
            return Ok(AuthMethod::Integrated);
        }
        let Some(identity) = self.entra else {
            let password = self.password.as_ref().map_or("", ExposeSecret::expose_secret);
            return Ok(AuthMethod::sql_server(self.user.as_deref().unwrap_or_default(), password));
        };
        let credential = self.credential.get_or_try_init(async || entra::credential(identity, self)).await?;
        Ok(AuthMethod::aad_token(entra::token(credential, host).await?.secret()))
    }
}
