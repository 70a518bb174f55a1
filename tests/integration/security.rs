//! The database's certificate is verified, and secrets stay secret.

use std::io::{self, Read, Write};
use std::net::{TcpListener, UdpSocket};
use std::thread;

use rig::stand_in::{Effect, Fault, On};
use rig::{Authority, stand_in, wait_for};

use crate::support::*;

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn an_untrusted_certificate_is_refused_by_default_and_accepted_once_its_issuer_is_named() {
    let (rig, config) = numbers_rig(setup().stand_in());
    let by_default = rig.db.connection_string().without("trustservercertificate");
    rig.topic.produce(singles(0..3));

    rig.try_catch_up(&config.clone().connection(&by_default)).expect_code(2).expect_mention("certificate");
    assert_eq!(rig.db.count("dbo.Numbers"), 0);

    let trusting = config.connection(&by_default.with("trustservercertificateca", "issuer.pem"));
    let command = rig.command(&["run", "--until-caught-up"], &trusting);
    command.file("issuer.pem", rig.db.stand_in().certificate_pem()).run().expect_code(0);
    assert_stored_once(&rig, 0..3);
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn a_wrong_name_or_issuer_or_a_bad_ca_file_fails_at_start_before_any_login() {
    let (rig, config) = numbers_rig(setup().stand_in());
    let verifying = rig.db.connection_string().without("trustservercertificate").with("trustservercertificateca", "ca");
    let (issuer, stranger) = (rig.db.stand_in().certificate_pem(), &*Authority::new("Stranger").pem());
    let logins = rig.db.stand_in().names_called().len();

    for (key, value, ca, cause) in [
        ("hostnameincertificate", "other.invalid", issuer, "hostname mismatch"),
        ("encrypt", "true", stranger, "not trusted"),
        ("encrypt", "false", stranger, "not trusted"),
        ("encrypt", "true", "", "TrustServerCertificateCA must name"),
        ("encrypt", "true", "no certificate", "TrustServerCertificateCA must name"),
        ("trustservercertificateca", "absent.pem", issuer, "cannot read absent.pem"),
    ] {
        let config = config.clone().connection(&verifying.clone().with(key, value));
        rig.command(&["run"], &config).file("ca", ca).run().expect_code(2).expect_mention(cause);
    }

    assert_eq!(rig.db.stand_in().names_called().len(), logins);
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn each_level_of_encryption_stores_rows() {
    let (rig, config) = numbers_rig(setup().stand_in());
    let verifying = (rig.db.connection_string().without("trustservercertificate"))
        .with("trustservercertificateca", "issuer.cer")
        .with("hostnameincertificate", "localhost");

    for (done, level) in ["Strict", "Mandatory", "Optional", "DANGER_PLAINTEXT"].into_iter().enumerate() {
        rig.topic.produce(singles(done..done + 1));
        let config = config.clone().connection(&verifying.clone().with("encrypt", level));
        let command = rig.command(&["run", "--until-caught-up"], &config);
        command.file("issuer.cer", rig.db.stand_in().certificate_pem()).run().expect_code(0);
        assert_stored_once(&rig, 0..done + 1);
    }
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn strict_encryption_checks_the_certificate_even_when_told_to_trust_it() {
    let (rig, config) = numbers_rig(setup().stand_in());
    let strict = rig.db.connection_string().with("trustservercertificate", "true").with("encrypt", "strict");

    rig.try_catch_up(&config.connection(&strict)).expect_code(2).expect_mention("not trusted");
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn a_server_without_encryption_is_sent_no_login() {
    /// A PRELOGIN answer whose one option says that encryption is not supported.
    const ANSWER: [u8; 15] = [4, 1, 0, 15, 0, 0, 1, 0, 1, 0, 6, 0, 1, 0xFF, 2];
    let (rig, config) = numbers_rig(setup().stand_in());
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let plain = rig.db.connection_string().with("server", &listener.local_addr().unwrap().to_string());
    let server = thread::spawn(move || {
        let (mut socket, mut heard) = (listener.accept().unwrap().0, Vec::new());
        socket.write_all(&ANSWER).and_then(|()| socket.read_to_end(&mut heard)).unwrap();
        heard
    });

    rig.try_catch_up(&config.connection(&plain)).expect_code(2).expect_mention("does not offer encryption");

    let heard = server.join().unwrap();
    assert_eq!(heard.len(), usize::from(u16::from_be_bytes([heard[2], heard[3]])), "more than the PRELOGIN packet");
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn a_named_instance_is_found_through_the_browser_and_may_redirect() {
    let Ok(browser) = UdpSocket::bind("127.0.0.1:1434") else {
        // Past the harness, which shows nothing that a passing test prints.
        return io::stderr().write_all(b"skipped, UDP port 1434 is taken: named instances\n").unwrap();
    };
    let (rig, config) = numbers_rig(setup().stand_in());
    let (server, node) = (rig.db.stand_in(), rig.proxy());
    let listing = format!("ServerName;DB;InstanceName;SALES;IsClustered;No;Version;16.0;tcp;{};;", server.port());
    thread::spawn(move || {
        let mut request = [0; 64];
        while let Ok((length, client)) = browser.recv_from(&mut request) {
            if request[..length].starts_with(b"\x04SALES") {
                browser.send_to(&[&[5, listing.len() as u8, 0], listing.as_bytes()].concat(), client).unwrap();
            }
        }
    });
    let named = (rig.db.connection_string().without("trustservercertificate"))
        .with("server", r"127.0.0.1\SALES")
        .with("trustservercertificateca", "issuer.pem");
    let redirect = Effect::Redirect { host: r"127.0.0.1\node7".into(), port: node.port() };
    server.script(Fault { on: On::Login, times: 1, effect: redirect });
    rig.topic.produce(singles(0..3));

    let command = rig.command(&["run", "--until-caught-up"], &config.connection(&named));
    command.file("issuer.pem", server.certificate_pem()).run().expect_code(0);

    assert_stored_once(&rig, 0..3);
    assert!(server.names_called().contains(&r"127.0.0.1\node7".into()), "{:?}", server.names_called());
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn no_secret_and_no_messages_value_reaches_the_log_or_http_even_when_things_fail() {
    const KAFKA_SECRET: &str = "kafka-secret-4417";
    const PRIVATE_VALUE: &str = "private-value-9021";
    let (rig, config) = numbers_rig(setup().stand_in());
    let proxy = rig.proxy();
    let daemon = rig.start(&config.via(&proxy).set("log.level", "debug").property("sasl.password", KAFKA_SECRET));
    rig.topic.produce([format!(r#"{{"n":"{PRIVATE_VALUE}"}}"#)]);
    wait_until_done(&rig, 1);
    proxy.refuse();
    rig.topic.produce(singles(0..1));
    wait_for("the outage to show", || daemon.status("/readyz") == Some(503));

    let mut shown = daemon.metrics().text + &daemon.get("/readyz").unwrap().1;
    proxy.resume();
    wait_until_done(&rig, 2);
    shown += &daemon.stop().log();

    for secret in [stand_in::PASSWORD, KAFKA_SECRET, PRIVATE_VALUE] {
        assert!(!shown.contains(secret), "{secret} is in:\n{shown}");
    }
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn a_wrong_password_fails_at_start_and_is_not_shown() {
    let (rig, config) = numbers_rig(setup().stand_in());
    let wrong = rig.db.connection_string().with("password", "nearly-right-3308");

    let log = rig.try_catch_up(&config.clone().connection(&wrong)).expect_code(2).expect_mention("Login failed").log();

    assert!(!log.contains("nearly-right"), "{log}");
    let none = config.connection(&wrong.without("password"));
    rig.try_catch_up(&none).expect_code(2).expect_mention("it has no password");
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn the_password_can_come_from_a_file() {
    let (rig, config) = numbers_rig(setup().stand_in());
    let config = config.connection(&rig.db.connection_string().without("password"));
    rig.topic.produce(singles(0..3));

    let command = rig.command(&["run", "--until-caught-up"], &config.set("database.password_file", "password"));
    command.file("password", format!("{}\n", stand_in::PASSWORD)).run().expect_code(0);

    assert_stored_once(&rig, 0..3);
}
