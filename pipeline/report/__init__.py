"""What is shown of an output folder: its tables and anomalies, and the offline page `report.html`."""
