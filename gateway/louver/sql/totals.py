from louver.sql.exposure.panels import without_filters as without_filters
