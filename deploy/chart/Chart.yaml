apiVersion: v2
name: fairlog
description: Records what Kueue decides, or takes its decisions, with fair shares that remember
version: 0.1.0
appVersion: 0.1.0
