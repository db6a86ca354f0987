"""`verify --sql`, run by the databases' own clients."""

import shutil
import subprocess

import pytest

import apriori_db
from tests.harness.servers import unavailable
from tests.harness.support import (
    LINES,
    baskets_of,
    cli,
    cli_json,
    execute,
    is_postgres,
    load_rows,
    random_baskets,
)

ODD = ["it's", "back\\slash", "\\! echo", "a\n.quit", "\x1b[31m", ":x {0} %s", 'é"🛒\u202e', "007"]


def differences(db, *arguments):
    command = ["psql", "-X", db] if is_postgres(db) else ["sqlite3", "-readonly", db]
    if not shutil.which(command[0]):
        unavailable(f"{command[0]} is not installed")
    script = cli("verify", "--sql", "--db", db, *arguments).stdout
    assert "apriori_transactions" in script
    done = subprocess.run(command, input=script, capture_output=True, encoding="utf-8")
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.splitlines()


@pytest.mark.parametrize(
    "options", [{"min_count": 2}, {"min_count": 5, "prune": False}, {"min_count": 999}], ids=str
)
def test_an_honest_run_prints_nothing(db, options):
    apriori_db.mine(random_baskets(0), db=db, min_count=9)
    run = apriori_db.mine(random_baskets(1), db=db, **options)
    assert differences(db) == []
    assert cli_json("verify", "--sql", "--db", db) == {"sql": run.verify_sql()}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("edit", "printed"),
    [
        (
            "UPDATE apriori_frequent_itemsets SET support_count = 9 WHERE size = 3",
            '1|3|["a","b","c"]|9|3',
        ),
        (
            "UPDATE apriori_frequent_itemsets SET support_count = 9 WHERE itemset_id = 1",
            '1|1|["a"]|9|7',
        ),
        ("UPDATE apriori_rejected_itemsets SET support_count = 0", '1|3|["a","b","d"]|0|1'),
        (
            "UPDATE apriori_rejected_pairs SET entries = '[76,77,78,4]' WHERE place = 0",
            '1|2|["a","e"]|0|1',
        ),
        ("DELETE FROM apriori_rejected_itemsets", "1|3|candidates|2|1"),
        ("UPDATE apriori_run_records SET n_baskets = 13", "1|0|baskets|13|12"),
    ],
)
def test_only_what_was_edited_is_printed(db, edit, printed):
    apriori_db.mine(baskets_of("abc*3 abd ad*2 bd*2 e*2 ae fg"), db=db, min_count=3)
    execute(db, edit)
    assert differences(db) == [printed]


def test_categories_exclusions_odd_text_and_a_schema(db, new_database):
    place = {"schema": 'Our "100%"'} if is_postgres(db) else {}
    flags = [word for name in place.values() for word in ("--schema", name)]
    rows = [
        (f"'{n}", ODD[int(item[1])], [None, "it's", "x\ty"][int(item[1]) % 3])
        for n, basket in enumerate(random_baskets(3, n_items=len(ODD)))
        for item in basket
    ]
    store = load_rows(new_database("sqlite"), rows, "basket TEXT, item TEXT, kind TEXT")
    options = {"category": "kind", "exclude": [ODD[1], ODD[4]], "min_count": 3}
    run = apriori_db.mine(store, db=db, **place, **LINES, **options)
    assert differences(db, *flags) == []
    table = '"Our ""100%""".' * len(place) + "apriori_frequent_itemsets"
    execute(db, f"UPDATE {table} SET support_count = support_count + 1")
    assert len(differences(db, *flags)) == len(run.itemsets()) > 20


def test_it_needs_stored_baskets():
    apriori_db.mine(baskets_of("ab"), min_count=1, snapshot=False)
    assert "kept no baskets" in cli("verify", "--sql").stderr
    assert cli("verify", "--sql", "--source", "shop.db").exit_code == 2
