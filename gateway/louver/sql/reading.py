from louver.sql.exposure.readings import Exposure as Exposure
