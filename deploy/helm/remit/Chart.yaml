apiVersion: v2
name: remit
description: Runs AI agents for people who must answer for them
version: 0.1.0
appVersion: 0.1.0
