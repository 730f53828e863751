"""Words that tell a name caption from other text on screen. Entries have the form that `fold_text` returns."""

import re

from streamer.hints.vocabulary import TOPONYM_SUFFIXES, parse_word_set

# The end of a word for an office or a profession, in languages that compound or inflect those.
ROLE_SUFFIX = re.compile(
    r"(minist(er|re|ro|ra)|pr(a|e)sident|dire(c|k|t)t(or|eur|rice)|(c|k)orrespondent|expert|chef|sprecher|leiter"
    r"|vorsitzende|kanzler|meister|botschafter|wissenschaftler|forscher|journalist|analyst|economist|ologist|ologe"
    r"|spokes(man|woman|person)|founder|executive|ceo|editor|author|adviser|advisor|resident|activist|portavoz|sindaco)"
    r"(in|e|a|r)?$"
)

# These may follow a name.
POSTNOMINALS = parse_word_set("cbe esq kc mbe md mdb mdl mep mla mp msp obe phd qc rn td")

# A text with one of these is a headline, a place, an organization or a program.
NON_NAME_WORDS = (TOPONYM_SUFFIXES - {"park", "lake", "beach"}) | parse_word_set("""
    academy alert association award awards boulevard breaking center centre channel city club college company council
    cup department exclusive foundation gmbh group highway hospital inc institute interview ipad iphone laptop league
    library live ltd ministry museum network news office podcast police radio report room school show stadium state
    station studio team theater theatre times today tonight tv united university update weather
    aktuell allee eilmeldung nachrichten platz schule stiftung strasse universitat direct directo diretta noticias plaza
    a about after against an and are as at be by for from has in into is of on over says the to vs was with
    am auf aus bei das die ein eine fur gegen im ist mit nach uber um und vom vor zu zum zur
    au aux avec contre dans en est et les pour sur con contra para por che il nel per
""")

# Beside or above a name, one of these says that it is not the name of a face on screen.
CREDIT_WORDS = parse_word_set("""
    also and archive by camera cast casting copyright courtesy created credit directed director edited editor featuring
    footage introducing memoriam music narrated narrator phone photo photograph photography produced producer producers
    remembering report reporter reporting screenplay source starring stars translation voice with written
    autor autorin beitrag bericht berichtet bild buch foto kamera musik quelle redaktion regie schnitt stimme telefon
    von avec images montage realisation recit reportage telephone voix di immagini montaggio regia servizio
    direccion fuente guion imagenes informa reportagem reportaje telefono voz verslag
""")

# Below a name, one of these says the same.
OFF_SCREEN_CREDIT_WORDS = parse_word_set("berichtet phone reports telefon telefono telephone voice")
