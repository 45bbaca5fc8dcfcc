# The time column of each table that is also recorded on later rows.
avocado_price: date
crash_injury: yearacc
gss_marital: year
kings_county: date
melbourne_housing: Date
portal_rodents: year
seoul_temperature: Date
shelter_outcomes: DateTime
videogame_sales: Year
