use chrono::{Datelike, FixedOffset, NaiveDate, NaiveDateTime, SubsecRound, TimeDelta, Timelike};
use jiff::tz::TimeZone;

use super::*;
use crate::config::Epoch;
use crate::decode::Scalar;
use SqlType::{Date, DateTime, DateTime2, DateTimeOffset, SmallDateTime, Time};

/// What the server would print, or the problem.
fn stored(converter: &Converter, scalar: Scalar<'_>) -> String {
    let Moment { day, tick, offset } = match converter.convert(scalar) {
        Ok(Value::Moment(moment)) => moment,
        other => return format!("{other:?}"),
    };
    let nanos = if matches!(converter.sql_type, DateTime | SmallDateTime) {
        (tick * 10 + 1) / 3 * 1_000_000
    } else {
        tick * 100
    };
    let midnight = NaiveDate::from_num_days_from_ce_opt(day + 1).unwrap().and_time(chrono::NaiveTime::MIN);
    let time = midnight + TimeDelta::nanoseconds(nanos as i64) + TimeDelta::minutes(offset.into());
    match converter.sql_type {
        Date => time.date().to_string(),
        Time(_) => time.time().to_string(),
        DateTimeOffset(_) => format!("{time} {offset:+}"),
        _ => time.to_string(),
    }
}

fn text(sql_type: SqlType, text: &str) -> String {
    stored(&converter(sql_type), Scalar::Text(text))
}

fn any_time(random: &mut fastrand::Rng) -> NaiveDateTime {
    let date = NaiveDate::from_num_days_from_ce_opt(random.i32(3..3_652_057)).unwrap();
    let second = if random.bool() { 86_399 } else { random.u32(..86_400) };
    let nanos = if random.bool() {
        1_000_000_000 - 10_u32.pow(random.u32(..9)) * random.u32(1..7)
    } else {
        random.u32(..1_000_000_000)
    };
    date.and_time(chrono::NaiveTime::from_num_seconds_from_midnight_opt(second, nanos).unwrap())
}

#[test]
fn instants_agree_with_another_library() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..5_000 {
        let (local, minutes, digits) = (any_time(&mut random), random.i32(-840..=840), random.u8(..=7));
        let zoned = local.and_local_timezone(FixedOffset::east_opt(minutes * 60).unwrap()).unwrap();
        let written =
            zoned.format(["%Y-%m-%dT%H:%M:%S%.9f%:z", "%Y-%m-%d %H:%M:%S%.f %:z"][random.usize(..2)]).to_string();
        let (utc, rounded) = (zoned.naive_utc(), |time: NaiveDateTime| time.round_subsecs(digits.into()));

        assert_eq!(text(DateTime2(digits), &written), rounded(utc).to_string(), "{written}");
        assert_eq!(text(DateTimeOffset(digits), &written), format!("{} {minutes:+}", rounded(local)), "{written}");
        assert_eq!(text(Date, &written), utc.date().to_string(), "{written}");
        if utc.num_seconds_from_midnight() < 86_399 {
            assert_eq!(text(Time(digits), &written), rounded(utc).time().to_string(), "{written}");
        }
        let micros = Converter { epoch: Some(Epoch::Us), ..converter(DateTime2(6)) };
        assert_eq!(stored(&micros, Scalar::Integer(zoned.timestamp_micros())), utc.trunc_subsecs(6).to_string());
        if (1754..9999).contains(&utc.year()) {
            let error = text(DateTime, &written).replace(' ', "T").parse::<NaiveDateTime>().unwrap() - utc;
            assert!(error.abs() <= TimeDelta::milliseconds(2), "{written}");
        }
    }
}

#[test]
fn datetime_and_smalldatetime_round_as_documented() {
    for (written, kept) in [("991", "990"), ("992", "993"), ("994", "993"), ("995", "997"), ("998", "997")] {
        assert_eq!(text(DateTime, &format!("1998-01-01 23:59:59.{written}")), format!("1998-01-01 23:59:59.{kept}"));
    }
    assert_eq!(text(DateTime, "1998-01-01 23:59:59.999"), "1998-01-02 00:00:00");
    assert_eq!(text(SmallDateTime, "2007-05-08 12:35:29.998"), "2007-05-08 12:35:00");
    assert_eq!(text(SmallDateTime, "2007-05-08 23:59:29.999"), "2007-05-09 00:00:00");
}

#[test]
fn each_type_ends_exactly_at_its_limits() {
    for (sql_type, inside, outside) in [
        (DateTime, "1753-01-01", "1752-12-31 23:59:59"),
        (DateTime, "9999-12-31 23:59:59.998", "9999-12-31 23:59:59.999"),
        (SmallDateTime, "1900-01-01", "1899-12-31 23:59"),
        (SmallDateTime, "2079-06-06 23:59:29", "2079-06-06 23:59:30"),
        (Date, "0001-01-01", "0000-12-31"),
        (DateTime2(7), "9999-12-31T23:59:59Z", "9999-12-31T23:59:59-01:00"),
        (DateTimeOffset(7), "0001-01-01T01:00+01:00", "0001-01-01T00:59+01:00"),
        (DateTimeOffset(7), "2025-01-01T00:00+14:00", "2025-01-01T00:00+14:01"),
    ] {
        assert!(!text(sql_type, inside).contains("Err") && text(sql_type, outside).contains("Err"), "{inside}");
    }
}

#[test]
fn the_last_instant_does_not_wrap_round() {
    assert_eq!(text(Time(0), "23:59:59.9"), "23:59:59");
    assert_eq!(text(DateTime2(3), "9999-12-31T23:59:59.9999999"), "9999-12-31 23:59:59.999");
    assert_eq!(text(DateTimeOffset(0), "9999-12-31T23:59:59.9999999+00:00"), "9999-12-31 23:59:59 +0");
}

#[test]
fn unambiguous_spellings_mean_the_same() {
    for written in [
        "2025-03-04T10:20:30Z",
        "2025-03-04t10:20:30z",
        " 2025-03-04 10:20:30 ",
        "2025/03/04 10:20:30",
        "20250304T102030",
        "20250304 10:20:30",
        "2025-03-04 10:20:30 UTC",
        "2025-03-04T11:20:30+01",
        "2025-03-04T11:20:30,0+0100",
        "2025-03-04T10:20:30.000000000001",
        "2025-03-04T11:20:30+01:00[Europe/Oslo]",
    ] {
        assert_eq!(text(DateTime2(7), written), "2025-03-04 10:20:30", "{written}");
    }
    assert_eq!(text(Time(0), "12:20:30+02:00"), "10:20:30");
}

#[test]
fn what_would_need_a_guess_names_its_setting() {
    for written in ["03/04/2025", "2025-02-30", "2025-03-04T10:20[Europe/Oslo]", "10:20:30", ""] {
        assert_has(&text(DateTime2(7), written), &["date_format"]);
    }
    assert_has(&text(Date, "1700000000"), &["epoch"]);
    assert_has(&stored(&converter(Date), Scalar::Number(b"20250304")), &["epoch"]);
}

#[test]
fn date_format_and_epoch_say_how_to_read_it() {
    let formatted = |format: &str| Converter { date_format: Some(format.into()), ..converter(DateTime2(3)) };
    assert_eq!(stored(&formatted("%d/%m/%Y"), Scalar::Text("03/04/2025")), "2025-04-03 00:00:00");
    assert_eq!(stored(&formatted("%m/%d/%Y %I:%M %p"), Scalar::Text("3/4/2025 1:05 PM")), "2025-03-04 13:05:00");
    assert_eq!(stored(&formatted("%Y%m%d"), Scalar::Number(b"20250304")), "2025-03-04 00:00:00");
    assert_has(&stored(&formatted("%d/%m/%Y"), Scalar::Text("03/04/25")), &["year", "%y"]);
    assert_eq!(stored(&formatted("%d/%m/%y"), Scalar::Text("03/04/25")), "2025-04-03 00:00:00");
    assert_eq!(stored(&formatted("%d/%m/%Y"), Scalar::Text("01/01/0001")), "0001-01-01 00:00:00");
    let counted = |epoch| Converter { epoch: Some(epoch), ..converter(DateTime2(3)) };
    assert_eq!(stored(&counted(Epoch::S), Scalar::Number(b"-0.25")), "1969-12-31 23:59:59.750");
    assert_eq!(stored(&counted(Epoch::Days), Scalar::Text("19782")), "2024-02-29 00:00:00");
    assert_eq!(stored(&counted(Epoch::Ms), Scalar::Text("2024-02-29")), "2024-02-29 00:00:00");
    for format in ["dd/MM/yyyy", "%Y-%m", "%F %I:%M", "%F %-l:%M", "%Y-%m-%d %H:%m", "%Y-%m-%d %H:%M:%s"] {
        let route = format!("table = [{{ name = 'T', columns.A.date_format = '{format}' }}]");
        assert_has(&try_plan(&route, vec![table("T", &[("A", Date)])]).unwrap_err(), &["date_format"]);
    }
}

#[test]
fn the_tables_time_zone_applies_to_instants_and_not_to_local_times() {
    let oslo = |sql_type| Converter {
        time_zone: TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").ok(),
        epoch: Some(Epoch::Days),
        ..converter(sql_type)
    };
    assert_eq!(stored(&oslo(DateTime2(0)), Scalar::Text("2025-06-01T23:00:00Z")), "2025-06-02 01:00:00");
    assert_eq!(stored(&oslo(DateTime2(0)), Scalar::Text("2025-06-01T23:00:00")), "2025-06-01 23:00:00");
    assert_eq!(stored(&oslo(DateTime2(0)), Scalar::Integer(0)), "1970-01-01 00:00:00");
    assert_eq!(stored(&oslo(DateTimeOffset(0)), Scalar::Text("2025-01-01 12:00")), "2025-01-01 12:00:00 +60");
    assert_has(&stored(&oslo(DateTimeOffset(0)), Scalar::Text("2025-10-26 02:30")), &["needs an offset"]);
}

#[test]
fn a_time_of_day_is_never_shifted_by_the_offset_that_its_zone_had_in_1970() {
    let singapore = |epoch, format: Option<&str>| Converter {
        time_zone: TimeZone::get("Asia/Singapore").ok(),
        epoch,
        date_format: format.map(Into::into),
        ..converter(Time(0))
    };
    assert_has(&stored(&singapore(None, None), Scalar::Text("10:00:00+08:00")), &["no date"]);
    assert_has(&stored(&singapore(None, None), Scalar::Text("1970-01-01T10:00:00+08:00")), &["no date"]);
    assert_has(&stored(&singapore(None, Some("%T%z")), Scalar::Text("10:00:00+0800")), &["no date"]);
    assert_eq!(stored(&singapore(None, None), Scalar::Text("10:00:00")), "10:00:00");
    assert_eq!(stored(&singapore(Some(Epoch::Ms), None), Scalar::Integer(36_000_000)), "10:00:00");
    assert_eq!(stored(&singapore(None, Some("%d.%m.%Y %R%z")), Scalar::Text("4.3.2025 02:00+0000")), "10:00:00");
    assert_eq!(stored(&singapore(None, Some("%FT%TZ")), Scalar::Text("2025-03-04T02:00:00Z")), "10:00:00");
}

#[test]
fn a_time_column_under_a_zone_is_refused_at_start_only_if_its_offset_comes_with_no_date() {
    let planned = |column: &str| {
        let route = format!("table = [{{ name = 'T', time_zone = 'Asia/Singapore', columns.A.{column} }}]");
        try_plan(&route, vec![table("T", &[("N", SqlType::Int), ("A", Time(0))])]).map(drop)
    };
    assert_eq!(planned("kafka = 'timestamp'"), Ok(()));
    assert_eq!(planned("date_format = '%FT%TZ'"), Ok(()));
    assert_has(&planned("date_format = '%TZ'").unwrap_err(), &["every message", "no date"]);
}

#[test]
fn a_day_with_an_offset_and_no_time_stays_that_day() {
    let in_new_york = |sql_type, format: &str, text| {
        let (time_zone, date_format) = (TimeZone::get("America/New_York").ok(), Some(format.into()));
        stored(&Converter { time_zone, date_format, ..converter(sql_type) }, Scalar::Text(text))
    };
    for (format, text, minutes) in [("%FZ", "2025-03-04Z", "+0"), ("%F%:z", "2025-03-04+01:00", "+60")] {
        assert_eq!(in_new_york(Date, format, text), "2025-03-04");
        assert_eq!(in_new_york(DateTime2(0), format, text), "2025-03-04 00:00:00");
        assert_eq!(in_new_york(DateTimeOffset(0), format, text), format!("2025-03-04 00:00:00 {minutes}"));
    }
    assert_has(&text(Date, "2025-03-04+01:00"), &["date_format"]);
}

#[test]
fn a_leap_second_is_refused_in_every_form_and_the_second_before_it_is_not() {
    let formatted = Converter { date_format: Some("%T %d/%m/%Y".into()), ..converter(DateTime2(3)) };
    for leap in ["2016-12-31T23:59:60Z", "20160630T235960", "1960-06-30 23:59:60.160"] {
        assert_has(&text(DateTime2(3), leap), &["leap second"]);
    }
    assert_has(&stored(&formatted, Scalar::Text("23:59:60 30/06/1960")), &["leap second"]);
    assert_eq!(stored(&formatted, Scalar::Text("23:59:59 30/06/1960")), "1960-06-30 23:59:59");
    assert_eq!(text(DateTime2(3), "20160630T160559.600"), "2016-06-30 16:05:59.600");
    assert_eq!(text(DateTime2(3), &format!("2016-06-30 16:05:59.{}", "60".repeat(1 << 20))), "2016-06-30 16:05:59.606");
}
