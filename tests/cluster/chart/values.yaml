group: beacon.example.com
