"""Stop words for name matching. Every entry is in the form that `name_matching.fold_text` returns."""


def parse_word_set(text: str) -> frozenset[str]:
    """Return the whitespace-separated words of `text`."""
    return frozenset(text.split())


MONTHS = parse_word_set("""
    january february march april may june july august september october november december
    jan feb mar apr jun jul aug sep sept oct nov dec
    januar februar marz mai juni juli oktober dezember januari februari maart mei augustus maj marts mars augusti
    janvier fevrier avril juin juillet aout septembre octobre novembre decembre
    enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre
    janeiro fevereiro marco maio junho julho setembro outubro novembro dezembro
    gennaio febbraio aprile maggio giugno luglio settembre ottobre dicembre nisan eylul ekim kasim
    январь февраль март апрель маи июнь июль август сентябрь октябрь ноябрь декабрь марта мая августа
""")

_DAYS_AND_SEASONS = parse_word_set("""
    monday tuesday wednesday thursday friday saturday sunday mon tue wed thu fri sat sun
    montag freitag sonntag lundi mardi dimanche lunes martes domingo sabado domenica
    spring summer autumn fall winter sommer herbst lente christmas xmas easter noel eve natal natale pascua advent
""")

_TOPONYMS = parse_word_set("""
    adelaide africa alabama alaska albany alberta alexandria america arizona asia aspen athens atlanta augusta austin
    bali berlin boston bristol brittany brooklyn bronx cairo california camden carolina catalina chad charlotte
    chelsea chester cheyenne china cleveland columbus cuba cyprus dakota dallas dayton denver devon diego douglas
    dublin eden egypt elba england essex eugene florence florida france geneva georgia germany granada hamilton
    havana helena holland houston hudson india indiana ireland israel italia italy jackson jamaica jersey jordan
    kent kenya kingston lincoln logan london lorraine lourdes lyon madeira madison madrid mali malta manila
    marseille memphis mexico miami milan monaco montana montgomery nancy naples nevada nice odessa olympia
    orlando oslo oxford paris perth petra phoenix portland preston raleigh regina reno rhodes richmond rio riga roma
    rome sahara salem salvador santiago savanna savannah scotland sedona selma seville siena sienna sierra sofia
    spain sydney tennessee texas tokyo toledo troy valencia venice verona victoria vienna virginia wales washington
    wellington windsor york zion
""")

_COMMON_WORDS = parse_word_set("""
    ace amber amor angel apple archer art ash aurora baby baker ball banks bar bay beach bear bell belle berry best
    big bill bird bishop black blanca blaze blossom blue bob bond book boy branch bridge bright brook brown buck bud
    bush butler camp can candy cannon canon carol case cash cat chance charity chase cherry chip christian church clay
    cliff cloud clover cook coral cricket cross cruz crystal daisy dale dance dawn day dean destiny diamond don dot
    dream drew duke earl early east echo faith fern field final fisher flint flor flora flower ford forest fox frank
    free friend frost game garden gates gay gene ginger glass glen gold golden good grace grant gray green grey guy
    hall happy harbor harmony haven hazel heath heather heaven hill holiday holly home honey hope house hunt hunter
    iris island ivy jade jasmine jet job joy judge june junior justice key king knight lady lake lance land lane law
    liberty life light lily little live long lord love lucky luna luz man maple marina mark marsh mason master max
    meadow melody mercedes mercy miles min mini misty moon moss nature new nick night north nova ocean olive page
    park pat patience paz pearl penny pepper pierce pine piper pool poppy power price prince princess queen rain
    raven ray red reed rice rich ridge river rob robin rock rocky rod rosa rose ruby rush rusty sage sandy
    santa scout sea short show sky small snow sol song south star stone storm strong sue sunny sunshine swift top
    tower trinity victory violet wade walker wall ward water wells west white wild will willow win wolf wood woods
    young
""")

# Names that are also dates, toponyms or common words.
DATES_AND_TOPONYMS = MONTHS | _DAYS_AND_SEASONS | _TOPONYMS
AMBIGUOUS_WORDS = DATES_AND_TOPONYMS | _COMMON_WORDS

# Particles and honorifics, which do not identify a person.
NAME_PARTICLES = parse_word_set("""
    abu and aunt auntie bin cousin das del della den der des doctor dos ibn iii las los miss mrs prof sir ten ter the
    uncle van von
""")

# These may precede a name, and are no part of it.
TITLES = parse_word_set("""
    adm amb ambassador bishop capt captain chancellor cllr coach col congressman congresswoman councillor councilman
    councilwoman cpl dame del delegate det detective doctor dr father fmr former fr gen general gov governor hon judge
    lt maj mayor minister miss mr mrs ms officer pastor pm pres president prime prof professor rabbi rep representative
    rev rt sec secretary sen senator sgt sheriff sir speaker vice
    dipl frau herr ing mag med pfarrer me mme pr dott dottssa avv on dra lic sr sra
""")

# A single name after a prefix or before a suffix is probably a toponym.
TOPONYM_PREFIXES = parse_word_set("cape fort hotel in lake mount mt near port saint san santa st")
TOPONYM_SUFFIXES = parse_word_set(
    "airport avenue bay beach county falls hotel island lake park river road square street valley"
)

# Words in the names of directories that are not named after a person.
GENERIC_DIRECTORY_WORDS = parse_word_set("""
    album albums all archive avchd backup backups bdmv best bilder birthday camera cameras cast christmas clip clips
    copy data dataset dcim desktop documents download downloads drive dropbox easter edited edits event events
    export exports faces family favorites favourites files folder footage foto fotos friends from gallery google
    holiday holidays icloud image images img import imported imports inbox interview interviews iphone jpeg jpg
    library media misc miscellaneous mixed movie movies my new of old onedrive original originals other others part
    party people persons phone photo photos pics picture pictures portraits private random raw recordings roll
    scan scans screenshots season selfies sent shared stream stuff takeout temp test tmp train trip ts unknown unnamed
    unsorted untitled upload uploads vacation various video videos wedding whatsapp work
""")
