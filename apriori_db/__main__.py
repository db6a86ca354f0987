from apriori_db.cli import main

main()
