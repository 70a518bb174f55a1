//! Where the server is and how to log in, from a connection string.
//!
//! tiberius's own parser passes over every key that it does not know, so a synonym would connect to localhost or
//! drop a security setting without a word. It also refuses a password that is not ASCII.

use secrecy::ExposeSecret;
use tiberius::{Config, EncryptionLevel};

use super::login::Login;
use crate::config::{self, ConfigError};
use crate::flow::Cause;
use crate::sql::{Blame, SqlError};

/// Keys that tune another driver. They are compared without case, spaces and underscores, as all keys are.
const HARMLESS: &[&str] = &[
    "commandtimeout",
    "connectionlifetime",
    "connectiontimeout",
    "connectretrycount",
    "connectretryinterval",
    "connecttimeout",
    "driver",
    "enlist",
    "loadbalancetimeout",
    "logintimeout",
    "maxpoolsize",
    "minpoolsize",
    "multipleactiveresultsets",
    "packetsize",
    "persistsecurityinfo",
    "pooling",
    "querytimeout",
    "sendstringparametersasunicode",
    "sockettimeout",
    "timeout",
    "usebulkcopyforbatchinsert",
    "workstationid",
];

#[derive(Default)]
pub(in crate::sql) struct Address {
    host: String,
    port: Option<u16>,
    instance: Option<String>,
    database: Option<String>,
    application: Option<String>,
    login: Login,
    encryption: Option<EncryptionLevel>,
    trusts_any_certificate: bool,
    authority: Option<String>,
    name_in_certificate: Option<String>,
    multi_subnet_failover: bool,
}

impl Address {
    pub fn new(settings: &config::Database) -> Result<Self, ConfigError> {
        let text = settings.connection.as_ref().map_or("", ExposeSecret::expose_secret);
        let refusal = |why: &str| ConfigError(format!("database.connection: {why}"));
        let mut address = Self::parse(text).map_err(|why| refusal(&why))?;
        address.login.password = settings.password.clone().or(address.login.password);
        address.login.check().map_err(refusal)?;
        Ok(address)
    }

    fn parse(text: &str) -> Result<Self, String> {
        let (mut address, mut text) = (Self::default(), text.trim());
        if let Some(url) = text.strip_prefix("jdbc:sqlserver://") {
            let (server, properties) = url.split_once(';').unwrap_or((url, ""));
            address.set_server(server)?;
            text = properties;
        }
        let mut follows_password = false;
        while let Some((key, value)) = next_pair(&mut text)? {
            let folded = fold(key);
            if !address.set(&folded, value).map_err(|why| format!("`{key}` {why}"))? {
                // What looks like a key may be the rest of a password with a semicolon in it.
                return Err(match follows_password {
                    true => "a key after the password is not known; a password with `;` in it needs quotes".into(),
                    false => format!("`{key}` is not a known key"),
                });
            }
            follows_password |= matches!(folded.as_str(), "password" | "pwd" | "aadsecureprincipalsecret");
        }
        if address.host.is_empty() {
            return Err("it names no server: write it like \"Server=host,1433;Database=shop;User Id=ingest\"".into());
        }
        // As in Microsoft's drivers.
        address.trusts_any_certificate &= address.encryption != Some(EncryptionLevel::Strict);
        if address.trusts_any_certificate && address.authority.is_some() {
            return Err("TrustServerCertificate would switch off TrustServerCertificateCA: keep one".into());
        }
        if address.login.entra.is_some() && address.encryption == Some(EncryptionLevel::NotSupported) {
            return Err("Encrypt would let the Entra ID token travel in the clear: remove it".into());
        }
        Ok(address)
    }

    /// Returns whether the key is known.
    fn set(&mut self, key: &str, value: String) -> Result<bool, String> {
        let word = fold(&value);
        let yes_or_no = || match word.as_str() {
            "true" | "yes" => Ok(true),
            "false" | "no" => Ok(false),
            _ => Err("must be true or false"),
        };
        match key {
            "server" | "datasource" | "address" | "addr" | "networkaddress" | "servername" => {
                self.set_server(&value)?
            }
            "port" | "portnumber" => self.port = Some(value.parse().map_err(|_| "must be a port")?),
            "instancename" => self.instance = Some(value),
            "database" | "initialcatalog" | "databasename" => self.database = Some(value),
            "applicationname" | "app" => self.application = Some(value),
            "userid" | "uid" | "user" | "username" | "msiclientid" | "aadsecureprincipalid" => {
                self.login.user = Some(value).filter(|user| !user.is_empty())
            }
            "password" | "pwd" | "aadsecureprincipalsecret" => {
                self.login.password = (!value.is_empty()).then(|| value.into())
            }
            "tenantid" => self.login.tenant = Some(value),
            "authentication" => self.login.choose(&word)?,
            "integratedsecurity" | "trustedconnection" => self.login.is_integrated = word == "sspi" || yes_or_no()?,
            "authenticationscheme" if matches!(word.as_str(), "javakerberos" | "nativeauthentication") => {}
            "authenticationscheme" => return Err("must be JavaKerberos".into()),
            "encrypt" => {
                self.encryption = Some(match word.as_str() {
                    "strict" => EncryptionLevel::Strict,
                    "mandatory" | "true" | "yes" => EncryptionLevel::Required,
                    "optional" | "false" | "no" => EncryptionLevel::Off,
                    "dangerplaintext" => EncryptionLevel::NotSupported,
                    _ => return Err("must be true, false or strict".into()),
                });
            }
            "trustservercertificate" => self.trusts_any_certificate = yes_or_no()?,
            "trustservercertificateca" => self.authority = Some(value),
            "hostnameincertificate" => self.name_in_certificate = Some(value),
            "multisubnetfailover" => self.multi_subnet_failover = yes_or_no()?,
            "applicationintent" if word == "readwrite" => {}
            "applicationintent" => return Err("must be ReadWrite".into()),
            _ => return Ok(HARMLESS.contains(&key)),
        }
        Ok(true)
    }

    /// `tcp:host\instance,port`, or JDBC's `host\instance:port`.
    fn set_server(&mut self, server: &str) -> Result<(), String> {
        let server = server
            .split_at_checked(4)
            .filter(|(tcp, _)| tcp.eq_ignore_ascii_case("tcp:"))
            .map_or(server, |(_, rest)| rest);
        let is_one_colon = |(host, _): &(&str, &str)| !host.contains(':') || host.ends_with(']');
        let (server, port) =
            server.split_once(',').or(server.rsplit_once(':').filter(is_one_colon)).unwrap_or((server, ""));
        if !port.is_empty() {
            self.port = Some(port.trim().parse().map_err(|_| "must have the form host,port")?);
        }
        let (host, instance) =
            server.split_once('\\').map_or((server, None), |(host, instance)| (host, Some(instance)));
        self.host = if matches!(host, "." | "(local)") { "localhost" } else { host.trim() }.into();
        self.instance = instance.map(Into::into).or(self.instance.take());
        Ok(())
    }

    pub fn label(&self) -> String {
        match (self.port, &self.instance) {
            (None, Some(instance)) => format!("{}\\{instance}", self.host),
            (port, _) => format!("{},{}", self.host, port.unwrap_or(1433)),
        }
    }

    pub fn user(&self) -> Option<&str> {
        // The database knows an Entra ID identity by its name, which we are not told.
        self.login.user.as_deref().filter(|_| self.login.entra.is_none())
    }

    pub(super) fn lacks_password(&self) -> bool {
        self.login.lacks_password()
    }

    /// For one connection, so a renewed token or CA file is picked up. `redirect` is where the server has sent us.
    pub(super) async fn config(&self, redirect: Option<(&str, u16)>) -> Result<Config, SqlError> {
        let (host, port) = redirect.map_or((self.host.as_str(), self.port), |(host, port)| (host, Some(port)));
        let mut config = self.transport(host, port);
        if let Some(file) = &self.authority {
            config.trust_cert_ca_bundle(std::fs::read(file).map_err(|error| {
                let text = format!("cannot read {file}, which TrustServerCertificateCA names: {error}");
                SqlError::new(Blame::Setup, Cause::Certificate, text)
            })?);
        }
        config.authentication(self.login.method(&self.host).await?);
        Ok(config)
    }

    /// Azure's JDBC strings say `*.database.windows.net`, which is not the name on the node that it redirects to.
    fn name_in_certificate<'a>(&'a self, host: &'a str) -> &'a str {
        let covers_host = |name: &str| name.strip_prefix('*').is_some_and(|domain| host.ends_with(domain));
        self.name_in_certificate.as_deref().filter(|name| !covers_host(name)).unwrap_or(host)
    }

    fn transport(&self, host: &str, port: Option<u16>) -> Config {
        let mut config = Config::new();
        config.host(host);
        match (port, &self.instance) {
            // As in Microsoft's drivers, a port makes asking SQL Server Browser needless.
            (Some(port), _) => config.port(port),
            (None, Some(instance)) => config.instance_name(instance),
            (None, None) => {}
        }
        self.database.iter().for_each(|database| config.database(database));
        config.hostname_in_certificate(self.name_in_certificate(host));
        if self.trusts_any_certificate {
            config.trust_cert();
        }
        config.application_name(self.application.as_deref().unwrap_or("kafka2mssql"));
        config.encryption(self.encryption.unwrap_or(EncryptionLevel::Required));
        config.multi_subnet_failover(self.multi_subnet_failover);
        // The most that SQL Server takes on an encrypted connection is 16,383 bytes, or 16 fewer with MARS.
        config.packet_size(16_368);
        config.command_timeout(None);
        config
    }
}

fn fold(text: &str) -> String {
    text.chars().filter(|c| !" _".contains(*c)).flat_map(char::to_lowercase).collect()
}

/// Takes `key=value;` off the front. A value in quotes or braces has its closing character doubled.
fn next_pair<'a>(text: &mut &'a str) -> Result<Option<(&'a str, String)>, &'static str> {
    let rest = text.trim_start_matches(|c: char| c == ';' || c.is_whitespace());
    if rest.is_empty() {
        return Ok(None);
    }
    let (key, rest) = rest
        .split_once('=')
        .filter(|(key, _)| key.chars().all(|c| c.is_ascii_alphabetic() || " _".contains(c)))
        .ok_or("write it as key=value pairs between semicolons, with quotes round a value that has a semicolon")?;
    let rest = rest.trim_start();
    let Some(close) =
        rest.chars().next().filter(|open| "'\"{".contains(*open)).map(|open| if open == '{' { '}' } else { open })
    else {
        let (value, rest) = rest.split_once(';').unwrap_or((rest, ""));
        *text = rest;
        return Ok(Some((key.trim(), value.trim_end().into())));
    };
    let (mut value, mut rest) = (String::new(), &rest[1..]);
    loop {
        let (part, after) = rest.split_once(close).ok_or("a quoted value is not closed")?;
        value += part;
        let Some(after) = after.strip_prefix(close) else {
            *text = after;
            return Ok(Some((key.trim(), value)));
        };
        value.push(close);
        rest = after;
    }
}

#[cfg(test)]
mod tests {
    use super::super::entra::Identity;
    use super::*;

    #[test]
    fn connection_strings_as_tools_write_them_mean_the_same() {
        for text in [
            "Server=tcp:db,1444;Database=shop;User Id=me;Password='pä;''=}'",
            "Data Source=db, 1444; Initial Catalog=shop; UID=me; PWD=\"pä;'=}\"; Pooling=False; Encrypt=Mandatory;",
            "Driver={ODBC Driver 18 for SQL Server};Address=db:1444;database=shop;uid=me;pwd={pä;'=}}}",
            "jdbc:sqlserver://db:1444;databaseName=shop;user=me;password={pä;'=}}};loginTimeout=30",
            "jdbc:sqlserver://;serverName=db;portNumber=1444;databaseName=shop;user=me;password={pä;'=}}}",
        ] {
            let address = Address::parse(text).unwrap();
            assert_eq!(address.label(), "db,1444", "{text}");
            assert_eq!((address.database.unwrap().as_str(), address.login.user.unwrap().as_str()), ("shop", "me"));
            assert_eq!(address.login.password.unwrap().expose_secret(), "pä;'=}");
        }
    }

    #[test]
    fn each_entra_id_login_is_known_by_its_ado_net_and_jdbc_names() {
        for (text, identity) in [
            ("Authentication=Active Directory Service Principal;User Id=id;Password=x", Identity::ServicePrincipal),
            (
                "authentication=ActiveDirectoryServicePrincipal;aadSecurePrincipalId=id;aadSecurePrincipalSecret=x",
                Identity::ServicePrincipal,
            ),
            ("Authentication=\"Active Directory Workload Identity\";User Id=id", Identity::Workload),
            ("Authentication=Active Directory Managed Identity;User Id=id", Identity::Managed),
            ("authentication=ActiveDirectoryMSI;msiClientId=id", Identity::Managed),
        ] {
            let login = Address::parse(&format!("Server=db;{text}")).unwrap().login;
            assert_eq!((login.entra, login.user.as_deref(), login.check()), (Some(identity), Some("id"), Ok(())));
        }
    }

    #[test]
    fn a_login_that_cannot_work_is_refused_with_the_remedy() {
        let refusal = |text: &str| match Address::parse(&format!("Server=db;{text}")) {
            Ok(address) => address.login.check().err().unwrap_or_default().to_owned(),
            Err(why) => why,
        };
        for (text, remedy) in [
            ("Authentication=Active Directory Default", "Active Directory Managed Identity"),
            ("Authentication=ActiveDirectoryServicePrincipal;User Id=id", "its secret"),
            ("Authentication=ActiveDirectoryMSI;Password=x", "no password"),
            ("Authentication=ActiveDirectoryMSI;Integrated Security=true", "keep one"),
            ("Authentication=ActiveDirectoryMSI;Encrypt=DANGER_PLAINTEXT", "in the clear"),
        ] {
            assert!(refusal(text).contains(remedy), "{text}");
        }
        for text in ["Integrated Security=SSPI", "integratedSecurity=true;authenticationScheme=JavaKerberos"] {
            assert_eq!(refusal(text).contains("--features kerberos"), !cfg!(feature = "kerberos"), "{text}");
        }
    }

    #[test]
    fn a_wildcard_name_lets_each_host_under_it_show_its_own_certificate() {
        let address = Address::parse("Server=shop.sql.example;HostNameInCertificate=*.sql.example").unwrap();
        assert_eq!(address.name_in_certificate("node.west.sql.example"), "node.west.sql.example");
        assert_eq!(address.name_in_certificate("10.0.0.4"), "*.sql.example");
    }

    #[test]
    fn an_unknown_key_is_refused_without_quoting_a_password() {
        let error = |text| Address::parse(text).err().unwrap();
        assert!(error("Server=db;Encrpyt=true").contains("Encrpyt"));
        assert!(error("Database=shop").contains("no server"));
        for text in ["Server=db;Password=a;hunter=2", "Server=db;Password=a;hunter2", "postgres://me:hunter@db/x?a=b"] {
            assert!(!error(text).contains("hunter"), "{text}");
        }
    }
}
