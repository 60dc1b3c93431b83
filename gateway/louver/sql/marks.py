from louver.sql.exposure.marks import ROW_SIZE as ROW_SIZE
