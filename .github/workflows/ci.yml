name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

env:
  CARGO_TERM_COLOR: always
  # The oldest Rust that Cargo.toml promises. A newer one would bring new lints unannounced.
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  test:
    name: Checks and tests, on the stand-in and on SQL Server 2022
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    services:
      sqlserver:
        image: mcr.microsoft.com/mssql/server:2022-latest
        env:
          ACCEPT_EULA: "Y"
          # No secret: the server lasts as long as the job, and listens only on the runner's loopback.
          MSSQL_SA_PASSWORD: Only-for-CI-2022
          SQLCMDPASSWORD: Only-for-CI-2022
        ports:
          - 127.0.0.1:1433:1433
        options: >-
          --health-cmd "/opt/mssql-tools18/bin/sqlcmd -C -b -S localhost -U sa -Q 'SELECT 1'"
          --health-interval 5s
          --health-timeout 10s
          --health-retries 30
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-java@v4
        with:
          distribution: temurin
          java-version: "17"
      # .ci/run would install these, but it does not run as root here.
      - name: Install the libraries and Rust
        run: |
          sudo apt-get update -qq
          sudo apt-get install -qq libssl-dev libcurl4-openssl-dev zlib1g-dev pkg-config shellcheck
          rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy,rustfmt
      - uses: Swatinem/rust-cache@v2
      - name: Check, and test on the stand-in
        run: bash .ci/run
      - name: Test on SQL Server 2022
        if: ${{ !cancelled() }}
        run: cargo xtask test
        env:
          K2M_TEST_SQL_SERVER: Server=tcp:127.0.0.1,1433;User Id=sa;Password=Only-for-CI-2022;TrustServerCertificate=true

  deployment:
    name: Dependencies, alert rules and the compose file
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: EmbarkStudios/cargo-deny-action@v2
      - name: Test the alert rules
        run: docker compose run --rm --entrypoint promtool prometheus test rules /etc/prometheus/alerts.test.yml
      - name: Store the demo's message
        run: |
          docker compose up --detach
          timeout 300 sh -c 'until curl -s 127.0.0.1:9464/metrics | grep -q "^kafka2mssql_rows_total.* 46001$"; do sleep 2; done'
      - if: ${{ failure() }}
        run: docker compose logs
