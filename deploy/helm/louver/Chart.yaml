apiVersion: v2
name: louver
description: A privacy gateway for databases and models
type: application
version: 0.3.1
appVersion: "0.3.1"
