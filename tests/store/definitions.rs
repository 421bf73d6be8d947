//! Creating, changing and dropping tables and indexes.

use numapool::store::*;

use crate::common::*;

#[test]
fn bad_definitions_get_mysqls_errors() {
    let store = Store::in_memory(&plan(1), Options::default());
    create(&store, items("t"));
    type Spoil = fn(&mut TableDef);
    let cases: [(u16, Spoil); 11] = [
        (1050, |def| def.name = "t".into()),
        (1049, |def| def.database = "App".into()),
        (1103, |def| def.name = "x".repeat(65)),
        (1060, |def| def.columns[2].name = "K".into()),
        (1061, |def| {
            def.indexes =
                ["i", "I"].map(|name| IndexDef { name: name.into(), ..index(&[2], false) }).into()
        }),
        (1067, |def| def.columns[1].default = ColumnDefault::Literal("many".into())),
        (1067, |def| def.columns[1].default = ColumnDefault::Now),
        (1075, |def| def.primary_key.clear()),
        (1170, |def| def.indexes[0].parts[0].prefix = Some(2)),
        (1071, |def| def.columns[1].ty = varchar(769)),
        (1063, |def| {
            def.columns[1].ty = ColumnType::Decimal { precision: 66, scale: 0, unsigned: false }
        }),
    ];
    for (code, spoil) in cases {
        let mut def = items("u");
        spoil(&mut def);
        let error = commit(&store, |transaction| transaction.create_table(def, 1)).unwrap_err();
        assert_eq!(error.code(), code, "{error}");
    }
}

#[test]
fn a_unique_index_is_refused_over_equal_values_but_not_over_nulls() {
    let store = Store::in_memory(&plan(1), Options::default());
    let id = create(&store, items("t"));
    let rows = [Value::Null, text("Résumé one"), Value::Null, text("resume two")];
    write(&store, id, |writer| {
        rows.iter().try_for_each(|&c| writer.insert(&[Value::Null, Value::Int(0), c]).map(drop))
    })
    .unwrap();
    let add = |prefix| {
        let parts = vec![KeyPart { prefix, ..KeyPart::whole(2) }];
        commit(&store, |transaction| {
            transaction.create_index("app", "t", IndexDef { parts, ..index(&[], true) })
        })
    };
    assert_eq!(add(Some(6)).unwrap_err().to_string(), "Duplicate entry 'resume' for key 't.c'");
    add(Some(8)).unwrap();
    add(None).unwrap();
    commit(&store, |transaction| transaction.drop_index("app", "t", "K")).unwrap();
    let snapshot = store.read();
    let indexes = snapshot.table_by_id(id).unwrap().indexes().iter();
    let found: Vec<_> = indexes.map(|index| (index.name(), index.len(), index.covers(2))).collect();
    assert_eq!(found, [("PRIMARY", 4, true), ("c_2", 4, true), ("c", 4, false)]);
}

#[test]
fn renames_in_one_transaction_swap_tables_at_once() {
    let store = Store::in_memory(&plan(1), Options::default());
    fill(&store, create(&store, items("live")), 1).unwrap();
    fill(&store, create(&store, items("next")), 2).unwrap();
    let key = ForeignKey {
        name: "f".into(),
        parent_database: "app".into(),
        parent_table: "live".into(),
        clause: String::new(),
    };
    create(&store, TableDef { foreign_keys: vec![key], ..items("child") });
    let before = store.read();
    let swap = |transaction: &mut Transaction| {
        assert_eq!(
            transaction.rename_table("app", "next", "app", "live").unwrap_err().code(),
            1050
        );
        transaction.rename_table("app", "live", "app", "old")?;
        assert_eq!(dump(&store.read(), "live").len(), 1);
        transaction.rename_table("app", "next", "app", "live")
    };
    commit(&store, swap).unwrap();
    let after = store.read();
    let tables = after
        .tables("app")
        .map(|table| (&*table.def().name, table.rows(), after.in_foreign_key(table)));
    assert_eq!(
        tables.collect::<Vec<_>>(),
        [("child", 0, true), ("live", 2, false), ("old", 1, true)]
    );
    assert_ne!(before.schema_version(), after.schema_version());
}
