"""One step of planning in each file, named by what it does. `louver.sql.plan` lists their order."""
